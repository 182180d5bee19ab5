//! The LAPACK that a caller would have reached without this library.
//!
//! That differs from caller to caller: an interpreter loads each module with libraries of its own.

use libc::{RTLD_LAZY, RTLD_NEXT, RTLD_NOLOAD};
use std::ffi::{CString, c_char, c_void};
use std::mem::{MaybeUninit, transmute};
use std::ptr::null_mut;

type Xerbla = unsafe extern "C-unwind" fn(*const u8, *const i32, usize);

// A weak reference has the linker export a program's own `xerbla_`, and is null if there is none.
std::arch::global_asm!(
    ".pushsection .data.rel.ro",
    ".weak xerbla_",
    ".globl rowband_xerbla",
    ".hidden rowband_xerbla",
    ".balign 8",
    "rowband_xerbla: .quad xerbla_",
    ".popsection",
);

unsafe extern "C" {
    #[link_name = "rowband_xerbla"]
    safe static LINKED_XERBLA: Option<Xerbla>;
}

/// The address that a routine returns to.
#[derive(Clone, Copy, PartialEq)]
pub struct Caller(pub usize);

impl Caller {
    /// Looks where the dynamic linker would have: in the libraries after this one, and then in those
    /// of the caller's own. A program may have neither, since linkers drop libraries that seem unused.
    pub fn find(self, name: &str) -> Option<usize> {
        let name = CString::new(name).ok()?;
        let ours = object_of(object_of as *const () as usize);
        let in_library = |handle: *mut c_void| {
            // SAFETY: a handle that is not null is open, and is never closed.
            let found = (!handle.is_null()).then(|| unsafe { libc::dlsym(handle, name.as_ptr()) });
            found.map(|it| it as usize).filter(|&it| it != 0 && object_of(it) != ours)
        };
        // SAFETY: both get the name of a file.
        let open = |file: *const c_char, flags| unsafe { libc::dlopen(file, RTLD_LAZY | flags) };
        let found = in_library(RTLD_NEXT)
            .or_else(|| {
                in_library(object_of(self.0).map_or(null_mut(), |it| open(it, RTLD_NOLOAD)))
            })
            .or_else(|| in_library(open(c"liblapack.so.3".as_ptr(), 0)));
        // SAFETY: this only clears the thread's last error, which the program must not take for its own.
        unsafe { libc::dlerror() };
        // Its address is kept, so its library must stay.
        found.and_then(object_of).map(|file| open(file, RTLD_NOLOAD));
        found
    }

    /// Whether its LAPACK has 64-bit integers under the usual names: it then clears all of an `info`
    /// of that width.
    pub fn has_wide_integers(self) -> bool {
        type Potrf = unsafe extern "C" fn(&u8, &i64, &mut f64, &i64, &mut i64, usize);
        let mut info = -1;
        if let Some(function) = self.find("dpotrf_") {
            // SAFETY: the matrix is empty, whichever width its integers are read in.
            unsafe { transmute::<usize, Potrf>(function)(&b'L', &0, &mut 0.0, &1, &mut info, 1) };
        }
        info == 0
    }

    /// Reports an illegal argument. The handler may never return, so nothing is held that needs dropping.
    pub fn xerbla(self, routine: &str, place: i32) {
        let mut name = *b"      \0";
        let letters = routine.trim_end_matches('_').bytes().map(|it| it.to_ascii_uppercase());
        name.iter_mut().zip(letters).for_each(|(place, letter)| *place = letter);
        // SAFETY: LAPACK's `xerbla_` has that type.
        let found = || self.find("xerbla_").map(|it| unsafe { transmute::<usize, Xerbla>(it) });
        match LINKED_XERBLA.or_else(found) {
            // SAFETY: it gets a name, a number and the length of the name.
            Some(xerbla) => unsafe { xerbla(name.as_ptr(), &place, name.len() - 1) },
            None => complain(&format!("argument {place} of {routine} is illegal")),
        }
    }
}

/// The name of the file that an address was loaded from.
fn object_of(address: usize) -> Option<*const c_char> {
    let mut info = MaybeUninit::<libc::Dl_info>::uninit();
    // SAFETY: it takes any address, and fills `info` unless it gives 0.
    unsafe {
        (libc::dladdr(address as _, info.as_mut_ptr()) != 0).then(|| info.assume_init().dli_fname)
    }
}

/// Prints a line on standard error, in one piece and with no lock.
pub fn complain(line: &str) {
    let line = format!("{line}\n");
    // SAFETY: it reads only the line.
    unsafe { libc::write(libc::STDERR_FILENO, line.as_ptr().cast(), line.len()) };
}
