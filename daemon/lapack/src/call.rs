//! The arguments of any of the routines, under LAPACK's names.

use crate::matrix::{Entry, Matrix};
use rowband_core::internal::form::Half;
use std::ffi::c_void;
use std::ptr::null_mut;

/// Fortran passes everything by address.
pub type Pointer = *mut c_void;

/// Those that a routine does not have are null.
///
/// Invariant, which every `unsafe` here rests on: the others are as LAPACK's contract has them, and no
/// other thread uses what they point to. Until the integers are known to have 32 bits, they are only
/// read, which gives the low half of a wider one.
#[expect(dead_code, reason = "two workspaces are only passed on")]
pub struct Call {
    pub uplo: Pointer,
    pub m: Pointer,
    pub n: Pointer,
    pub nrhs: Pointer,
    pub a: Pointer,
    pub lda: Pointer,
    pub ipiv: Pointer,
    pub b: Pointer,
    pub ldb: Pointer,
    pub x: Pointer,
    pub ldx: Pointer,
    pub work: Pointer,
    pub swork: Pointer,
    pub rwork: Pointer,
    pub iter: Pointer,
    pub info: Pointer,
}

// SAFETY: the caller's thread waits while another one works on its call.
unsafe impl Sync for Call {}

#[inline(always)]
fn integer(argument: Pointer) -> Option<i32> {
    // SAFETY: see the invariant.
    unsafe { argument.cast::<i32>().as_ref().copied() }
}

fn set(argument: Pointer, values: &[i32]) {
    if !argument.is_null() {
        // SAFETY: see the invariant.
        unsafe { argument.cast::<i32>().copy_from(values.as_ptr(), values.len()) }
    }
}

impl Call {
    pub const EMPTY: Self = Self {
        uplo: null_mut(),
        m: null_mut(),
        n: null_mut(),
        nrhs: null_mut(),
        a: null_mut(),
        lda: null_mut(),
        ipiv: null_mut(),
        b: null_mut(),
        ldb: null_mut(),
        x: null_mut(),
        ldx: null_mut(),
        work: null_mut(),
        swork: null_mut(),
        rwork: null_mut(),
        iter: null_mut(),
        info: null_mut(),
    };

    /// The rows and columns of A.
    #[inline(always)]
    pub fn sides(&self) -> [i32; 2] {
        let columns = integer(self.n).unwrap_or(0);
        [integer(self.m).unwrap_or(columns), columns]
    }

    /// The count of pivots. One that is negative comes out large.
    #[inline(always)]
    pub fn order(&self) -> u32 {
        let [rows, columns] = self.sides();
        rows.min(columns) as u32
    }

    /// The triangle that `uplo` names, if there is such an argument and it names one.
    pub fn half(&self) -> Option<Half> {
        // SAFETY: see the invariant.
        match unsafe { self.uplo.cast::<u8>().as_ref() }?.to_ascii_uppercase() {
            b'L' => Some(Half::Lower),
            b'U' => Some(Half::Upper),
            _ => None,
        }
    }

    /// Whether LAPACK refuses the argument of this name.
    pub fn is_illegal(&self, name: &str) -> bool {
        let rows = self.sides()[0].max(1);
        let (argument, least) = match name {
            "uplo" => return self.half().is_none(),
            "m" => (self.m, 0),
            "n" => (self.n, 0),
            "nrhs" => (self.nrhs, 0),
            "lda" => (self.lda, rows),
            "ldb" => (self.ldb, rows),
            "ldx" => (self.ldx, rows),
            _ => return false,
        };
        integer(argument) < Some(least)
    }

    fn matrix<T: Entry>(&self, start: Pointer, width: Pointer, leading: Pointer) -> Matrix<T> {
        let [width, leading] = [width, leading].map(|it| integer(it).unwrap_or(0) as usize);
        // SAFETY: see the invariant. The drivers run only once no argument is illegal.
        unsafe { Matrix::new(start.cast(), self.sides()[0] as usize, width, leading) }
    }

    pub fn a<T: Entry>(&self) -> Matrix<T> {
        self.matrix(self.a, self.n, self.lda)
    }

    /// It has no columns if there is none.
    pub fn b<T: Entry>(&self) -> Matrix<T> {
        self.matrix(self.b, self.nrhs, self.ldb)
    }

    /// Where the solution goes.
    pub fn x<T: Entry>(&self) -> Matrix<T> {
        if self.ldx.is_null() { self.b() } else { self.matrix(self.x, self.nrhs, self.ldx) }
    }

    /// The n x n matrix at the start of `swork`.
    pub fn swork<T: Entry>(&self) -> Matrix<T> {
        self.matrix(self.swork, self.n, self.n)
    }

    pub fn set_pivots(&self, swaps: &[i32]) {
        assert!(swaps.len() <= self.order() as usize);
        set(self.ipiv, swaps);
    }

    pub fn set_iter(&self, iter: i32) {
        set(self.iter, &[iter]);
    }

    pub fn set_info(&self, info: i32) {
        set(self.info, &[info]);
    }
}
