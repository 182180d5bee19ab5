//! An expression, applied to each element in one kernel. A unit is an element.

mod expression;

use super::numbers::{alike, computes_in, greatest, least, squares, upload_each};
use crate::internal::array::{Array, Dtype};
use crate::internal::device::DeviceInfo;
use crate::internal::element::Real;
use crate::internal::kernel::{Arguments, Cost, Gpu, Kernel, Launch};
use crate::internal::layout::{Memory, Region};
use crate::internal::operation::{
    BadInput, Operation, Output, Parameter, Parameters, Recorder, Task, TaskShape,
};
use crate::internal::with_real;
use alloc::{boxed::Box, format, string::String, sync::Arc, vec, vec::Vec};
use bytes::Bytes;
use core::ops::Range;
use expression::{Function, Step};

pub static OPERATION: Operation = Operation {
    name: "map",
    summary: "Apply an expression to each element",
    inputs: "Arrays of one shape, which the expression calls a, b, ...",
    parameters: &[
        Parameter::value(
            "expr",
            "Inputs and numbers, with + - * / sqrt sin cos log exp abs min max",
        ),
        Parameter::switch(
            "fast-math",
            "Let a GPU reorder arithmetic, and use its own rougher f32 functions",
        ),
    ],
    prepare,
    example,
    tolerance: 3e-7,
};

/// As many as push constants have room for.
const MOST_INPUTS: usize = 11;

/// The elements in a part of the reference code.
const BLOCK: usize = 1024;

fn prepare(parameters: &Parameters, inputs: &[Array]) -> Result<Box<dyn Task>, BadInput> {
    if !(1..=MOST_INPUTS).contains(&inputs.len()) {
        return Err(BadInput(format!("map takes 1 to {MOST_INPUTS} inputs, not {}", inputs.len())));
    }
    let text: String = parameters.require("expr")?;
    let is_fast = parameters.get("fast-math")?.unwrap_or(false);
    let program = Program::new(&text, inputs.len(), is_fast)?;
    Ok(Box::new(Mapping { program, inputs: alike("map", inputs)? }))
}

fn example(size: usize, seed: u64) -> (Parameters, Vec<Array>) {
    (Parameters::default().with("expr", "sin(a) + b*b"), squares(2, size, seed))
}

struct Mapping {
    program: Arc<Program>,
    inputs: Vec<Array>,
}

impl Task for Mapping {
    fn shape(&self) -> TaskShape {
        let dtype = self.inputs[0].dtype();
        TaskShape {
            units: self.inputs[0].len(),
            granule: BLOCK,
            has_frames: false,
            unit_cost: self.program.cost(dtype, 1),
            unit_input: self.inputs.len() * dtype.size(),
            unit_scratch: 0,
            unit_results: vec![dtype.size()],
            shared_input: 0,
        }
    }

    fn suits(&self, device: &DeviceInfo) -> bool {
        computes_in(device, self.inputs[0].dtype())
    }

    fn band(&self, recorder: &mut dyn Recorder, _: &[Region], units: Range<usize>) -> Vec<Region> {
        let inputs = upload_each(recorder, &self.inputs, units.clone());
        let result = recorder.allocate(inputs[0].dtype, units.len(), 1);
        recorder.run(Map { program: self.program.clone(), inputs, result });
        vec![result]
    }

    fn finish(&self, mut results: Vec<Bytes>) -> Output {
        Array::from_bytes(self.inputs[0].dtype(), self.inputs[0].shape(), results.remove(0)).into()
    }
}

/// A checked expression.
pub(super) struct Program {
    steps: Vec<Step>,
    glsl: String,
    inputs: usize,
    is_fast: bool,
}

impl Program {
    pub fn new(text: &str, inputs: usize, is_fast: bool) -> Result<Arc<Self>, BadInput> {
        let steps = expression::parse(text, inputs)?;
        Ok(Arc::new(Self { glsl: glsl(&steps), steps, inputs, is_fast }))
    }

    fn cost(&self, dtype: Dtype, elements: usize) -> Cost {
        let operations = self.steps.iter().map(|step| match step {
            Step::Input(_) | Step::Number(_) => 0,
            Step::Apply(Function::Sin | Function::Cos | Function::Log | Function::Exp) => 60,
            Step::Apply(Function::Divide | Function::Sqrt) => 20,
            Step::Apply(_) => 1,
        });
        let bytes = (self.inputs + 1) * dtype.size();
        Cost::new(dtype, elements * operations.sum::<usize>(), elements * bytes)
    }
}

/// A statement for each step, in terms of the macros of `map.comp` and the functions of
/// `maths.glsl`. A number goes in as its bits, in both precisions.
fn glsl(steps: &[Step]) -> String {
    let mut text = String::new();
    let mut stack = Vec::new();
    for (index, step) in steps.iter().enumerate() {
        let value = match *step {
            Step::Input(input) => format!("INPUT({input})"),
            Step::Number(number) => {
                let single = (number as f32).to_bits();
                let double = number.to_bits();
                format!("NUMBER({single:#x}u, {:#x}u, {:#x}u)", double as u32, double >> 32)
            }
            Step::Apply(function) => {
                let operands = stack.split_off(stack.len() - function.operands());
                match &operands[..] {
                    [left, right] => format!("{function:?}({left}, HIDDEN({right}))"),
                    _ => format!("{function:?}({})", operands[0]),
                }
            }
        };
        text += &format!("EXACT Vector step_{index} = {value}; ");
        stack.push(format!("step_{index}"));
    }
    format!("{text}OUTPUT({});", stack[0])
}

/// Evaluates a program. Each region is dense, starts on a multiple of 16 bytes, and ends on one or
/// at the end of its buffer.
pub(super) struct Map {
    pub program: Arc<Program>,
    pub inputs: Vec<Region>,
    pub result: Region,
}

impl Map {
    fn len(&self) -> usize {
        self.result.height * self.result.width
    }

    fn evaluate<T: Real>(&self, memory: &dyn Memory, elements: Range<usize>) {
        let view = |region: Region| {
            memory.view::<T>(region.reshaped(1, self.len()).columns(elements.clone()))
        };
        let mut stack: Vec<Vec<T>> = Vec::new();
        for step in &self.program.steps {
            match *step {
                Step::Input(input) => stack.push(view(self.inputs[input]).row(0).collect()),
                Step::Number(number) => stack.push(vec![T::of(number); elements.len()]),
                Step::Apply(function) => {
                    let right = stack.split_off(stack.len() + 1 - function.operands()).pop();
                    let left = stack.last_mut().expect("a program has its operands");
                    apply(function, left, &right.unwrap_or_default());
                }
            }
        }
        view(self.result).set_row(0, stack[0].iter().copied());
    }
}

/// Leaves the values of `function` in `left`.
fn apply<T: Real>(function: Function, left: &mut [T], right: &[T]) {
    fn binary<T: Real>(left: &mut [T], right: &[T], function: impl Fn(T, T) -> T) {
        left.iter_mut().zip(right).for_each(|(a, &b)| *a = function(*a, b));
    }
    fn unary<T: Real>(values: &mut [T], function: impl Fn(f64) -> f64) {
        values.iter_mut().for_each(|a| *a = T::of(function((*a).into())));
    }
    match function {
        Function::Add => binary(left, right, |a, b| a + b),
        Function::Subtract => binary(left, right, |a, b| a - b),
        Function::Multiply => binary(left, right, |a, b| a * b),
        Function::Divide => binary(left, right, |a, b| a / b),
        Function::Min => binary(left, right, least),
        Function::Max => binary(left, right, greatest),
        Function::Negate => unary(left, |a| -a),
        Function::Abs => unary(left, f64::abs),
        Function::Sqrt => unary(left, libm::sqrt),
        Function::Sin => unary(left, libm::sin),
        Function::Cos => unary(left, libm::cos),
        Function::Log => unary(left, libm::log),
        Function::Exp => unary(left, libm::exp),
    }
}

impl Kernel for Map {
    fn name(&self) -> &'static str {
        "map"
    }

    fn arguments(&self) -> Arguments {
        let arguments = Arguments::default().address(self.result, true);
        let arguments = arguments.count(self.result.bytes().div_ceil(16)).count(0);
        self.inputs.iter().fold(arguments, |arguments, &input| arguments.address(input, false))
    }

    fn cost(&self) -> Cost {
        self.program.cost(self.result.dtype, self.len())
    }

    fn launch(&self, _: &Gpu) -> Launch<'_> {
        let sources = &[include_str!("maths.glsl"), include_str!("map.comp")];
        // A second vector hides the wait for memory, but doubles the code to compile.
        let each: usize = if self.program.cost(Dtype::F32, 1).operations < 200.0 { 2 } else { 1 };
        Launch::new(sources, self.result.bytes().div_ceil(256 * 16 * each))
            .define("EACH", each)
            .real(self.result.dtype)
            .define("INPUTS", self.inputs.len())
            .define("IS_FAST", self.program.is_fast)
            .define_text("PROGRAM", &self.program.glsl)
    }

    fn parts(&self) -> usize {
        self.len().div_ceil(BLOCK)
    }

    fn reference(&self, memory: &dyn Memory, blocks: Range<usize>) {
        for block in blocks {
            let elements = block * BLOCK..self.len().min((block + 1) * BLOCK);
            with_real!(self.result.dtype, T => self.evaluate::<T>(memory, elements));
        }
    }
}
