//! Every routine in the table, on every kind of team, under every strategy, against the
//! reference code on one thread of work.

use crate::common::{ENGINE, teams};
use crate::compilers::only_compiles;
use rowband_core::internal::array::{Array, Dtype};
use rowband_core::internal::operation::Parameters;
use rowband_core::internal::random::Random;
use rowband_lab::doctor::compare;
use rowband_scheduler::devices::Cpu;
use rowband_scheduler::engine::Engine;
use rowband_scheduler::job::{Bands, Dealing, Job, Options, Strategy};
use rowband_scheduler::report::Status;
use rowband_scheduler::routines::ROUTINES;
use std::sync::{Arc, LazyLock};

static REFERENCE: LazyLock<Engine> = LazyLock::new(|| {
    let mut plain = Cpu::default();
    plain.is_plain = true;
    Engine::new(vec![Box::new(plain)], Default::default())
});

fn strategies(team: &Options) -> Vec<Options> {
    let with = |strategy| Options { strategy, ..team.clone() };
    let cuts = [Bands::Equal, Bands::Weighted, Bands::Adaptive, Bands::Interleaved]
        .map(|bands| Options { bands: Some(bands), ..with(Strategy::Sfr) });
    let deals = [Dealing::RoundRobin, Dealing::FirstFree]
        .map(|dealing| Options { dealing, ..with(Strategy::Afr) });
    [Strategy::Auto, Strategy::Single].map(with).into_iter().chain(cuts).chain(deals).collect()
}

/// Requires the reference's answer under each of the options.
fn conform(job: &Job, all_options: impl IntoIterator<Item = Options>) {
    let on_card = || Job { options: teams(&["vk0"]).remove(0), ..job.clone() };
    if only_compiles(|| ENGINE.run(&on_card(), &Arc::default())) {
        return;
    }
    let shapes: Vec<_> = job.inputs.iter().map(|input| (input.dtype(), input.shape())).collect();
    let expected = REFERENCE.run(job, &Arc::default()).unwrap();
    for options in all_options {
        let case = format!("{} {:?} of {shapes:?} with {options:?}", job.operation, job.parameters);
        let found = ENGINE
            .run(&Job { options, ..job.clone() }, &Arc::default())
            .unwrap_or_else(|error| panic!("{case}: {error}"));
        compare(job, &found, &expected).unwrap_or_else(|error| panic!("{case}: {error}"));
    }
}

#[test]
fn every_routine_agrees_with_its_reference() {
    let teams = teams(&["cpu", "vk0", "vk0,vk0", "vk0,vk0,vk0", "vk0,vk0,vk0,vk0", "vk0,cpu"]);
    for routine in ROUTINES {
        // The other dense routines share the solver's sweep, and have tests of their own in thin bands.
        let (sizes, teams) = match routine.is_dense() && routine.name != Job::SOLVE {
            true => (&[1, 67][..], &teams[teams.len().saturating_sub(2)..]),
            false => (&[1, 67, 257][..], &teams[..]),
        };
        for &size in sizes {
            conform(&routine.example_job(size, 5), teams.iter().flat_map(strategies));
        }
    }
}

/// The job for a line such as `reduce kind=min rows=true`.
pub fn job(line: &str, inputs: Vec<Array>) -> Job {
    let mut words = line.split(' ');
    let operation = words.next().unwrap().into();
    let settings = words.map(|word| word.split_once('=').unwrap());
    let parameters =
        Parameters(settings.map(|(name, value)| (name.into(), value.into())).collect());
    Job { operation, parameters, inputs, options: Options::default() }
}

/// Seeded arrays of these shapes.
fn noise(dtype: Dtype, shapes: &[&[usize]]) -> Vec<Array> {
    let mut random = Random::new(7);
    let array = |shape: &&[usize]| {
        let places = 0..shape.iter().product();
        match dtype {
            Dtype::U8 => Array::new(shape, places.map(|_| random.bits() as u8).collect()),
            _ if dtype.is_complex() => {
                let values = places.map(|_| [random.centred(), random.centred()]);
                Array::new(shape, values.collect()).with_precision(dtype.part())
            }
            _ => {
                Array::new(shape, places.map(|_| random.centred()).collect()).with_precision(dtype)
            }
        }
    };
    shapes.iter().map(array).collect()
}

/// For the forms that an example does not take: each device alone, and a mixed team in each way.
fn conform_briefly(line: &str, inputs: Vec<Array>) {
    let mixed = teams(&["vk0,cpu"]);
    conform(
        &job(line, inputs),
        teams(&["cpu", "vk0"]).into_iter().chain(mixed.iter().flat_map(strategies)),
    );
}

#[test]
fn reductions_are_the_same_to_the_bit_however_they_are_split() {
    for dtype in [Dtype::F32, Dtype::F64] {
        for shape in [&[301, 1][..], &[2, 150, 37], &[3, 16_384], &[5, 40_001]] {
            for line in
                ["reduce", "reduce rows=true", "reduce kind=min rows=true", "reduce kind=max"]
            {
                conform_briefly(line, noise(dtype, &[shape]));
            }
            conform_briefly("dot", noise(dtype, &[shape, shape]));
        }
        conform_briefly("reduce", noise(dtype, &[&[0]]));
        conform_briefly("reduce kind=min rows=true", noise(dtype, &[&[0, 3]]));
    }
}

#[test]
fn one_nan_or_infinity_shows_in_a_reduction() {
    let rows = [f64::NAN, f64::INFINITY, f64::NEG_INFINITY].map(|odd| {
        (0..20_000).map(|place| if place == 17_001 { odd } else { 1.0 }).collect::<Vec<_>>()
    });
    for (kind, expected) in
        [("sum", "[NaN, inf, -inf]"), ("min", "[NaN, 1.0, -inf]"), ("max", "[NaN, inf, 1.0]")]
    {
        for (dtype, options) in [Dtype::F32, Dtype::F64]
            .into_iter()
            .flat_map(|dtype| teams(&["cpu", "vk0"]).into_iter().map(move |team| (dtype, team)))
        {
            let input = Array::new(&[3, 20_000], rows.concat()).with_precision(dtype);
            let job = Job { options, ..job(&format!("reduce rows=true kind={kind}"), vec![input]) };
            let found = ENGINE.run(&job, &Arc::default()).unwrap().arrays[0].to_f64();
            assert_eq!(format!("{found:?}"), expected, "{kind} in {dtype:?}, {:?}", job.options);
        }
    }
}

#[test]
fn products_take_any_shape_and_type() {
    let shapes: [[&[usize]; 2]; 9] = [
        [&[130, 33], &[33, 131]],
        [&[33], &[33, 5]],
        [&[5, 33], &[33]],
        [&[33], &[33]],
        [&[3, 50, 9], &[9, 7]],
        [&[2, 1, 5, 9], &[3, 9, 7]],
        [&[5, 0], &[0, 7]],
        [&[0, 5], &[5, 7]],
        [&[2, 5, 3], &[2, 3, 0]],
    ];
    for shapes in shapes {
        for dtype in [Dtype::F32, Dtype::F64, Dtype::Complex64] {
            conform_briefly("matmul", noise(dtype, &shapes));
        }
        conform_briefly("matmul split-f16=true", noise(Dtype::F32, &shapes));
    }
}

#[test]
fn a_deep_split_product_of_whole_numbers_counts_every_slab() {
    let bytes = noise(Dtype::U8, &[&[3, 8200], &[8200, 5]]);
    let small = |bytes: &Array| {
        Array::new(bytes.shape(), bytes.bytes().iter().map(|byte| f32::from(byte % 8)).collect())
    };
    conform(&job("matmul split-f16=true", bytes.iter().map(small).collect()), teams(&["vk0"]));
}

#[test]
fn a_nan_spoils_only_its_own_row_of_a_product() {
    let mut inputs = noise(Dtype::F32, &[&[20, 30], &[30, 40]]);
    let mut values = inputs[0].values::<f32>().to_vec();
    values[100] = f32::NAN;
    inputs[0] = Array::new(&[20, 30], values);
    conform_briefly("matmul", inputs.clone());
    conform_briefly("matmul split-f16=true", inputs);
}

#[test]
fn images_are_exact_in_bands_and_as_frames() {
    let forms: [&[&[usize]]; 6] = [
        &[&[1, 1]],
        &[&[41, 1031]],
        &[&[130, 700, 3]],
        &[&[5, 9, 7]],
        &[&[3, 5, 2, 3]],
        &[&[11, 13, 3], &[2, 11, 13, 3], &[11, 13, 3]],
    ];
    for shapes in forms {
        let images = noise(Dtype::U8, shapes);
        for line in ["histogram", "grey", "threshold level=100", "blur radius=0", "blur radius=6"] {
            conform_briefly(line, images.clone());
        }
        conform_briefly("convolve", [images, noise(Dtype::F64, &[&[7, 3]])].concat());
    }
    conform_briefly("blur radius=1000", noise(Dtype::U8, &[&[2, 5, 3]]));
    conform_briefly("histogram", vec![Array::new(&[900, 1001], vec![9u8; 900_900])]);
}

#[test]
fn bad_arguments_are_refused_with_the_cause() {
    let reals = |shapes| noise(Dtype::F64, shapes);
    let images = |shapes| noise(Dtype::U8, shapes);
    let with_kernel = |kernel| vec![images(&[&[4, 4]]).remove(0), kernel];
    for (line, inputs, cause) in [
        ("matmul", reals(&[&[2, 3], &[2, 3]]), "a row for each column"),
        ("matmul", reals(&[&[2, 3, 3], &[3, 3, 3]]), "stacks differ"),
        ("matmul", reals(&[&[1 << 40, 0], &[0, 1 << 40]]), "no memory"),
        ("matmul split-f16=true", reals(&[&[2, 2], &[2, 2]]), "--dtype f32"),
        ("map expr=a+q", reals(&[&[2]]), "unknown name \"q\""),
        ("map expr=a+b", reals(&[&[2, 3], &[3, 2]]), "[2, 3] and [3, 2]"),
        ("map expr=a", noise(Dtype::Complex64, &[&[2]]), "complex"),
        ("map expr=1", vec![], "1 to 11 inputs"),
        ("map", reals(&[&[2]]), "--expr is required"),
        ("reduce kind=mean", reals(&[&[2]]), "sum, min or max"),
        ("reduce kind=min", reals(&[&[0]]), "nothing to reduce"),
        ("dot", reals(&[&[2], &[3]]), "one shape"),
        ("dot", reals(&[&[2]]), "2 inputs, not 1"),
        ("grey", vec![], "no image"),
        ("grey", reals(&[&[2, 2]]), "u8 values, not f64"),
        ("grey", images(&[&[5, 5, 4]]), "[5, 5, 4]"),
        ("histogram", images(&[&[0, 5]]), "no pixels"),
        ("histogram", images(&[&[2, 3], &[3, 2]]), "image 2 is 2 x 3 grey"),
        ("threshold level=256", images(&[&[2, 2]]), "0 to 255"),
        ("blur radius=1001", images(&[&[2, 2]]), "0 to 1000"),
        ("blur radius=-1", images(&[&[2, 2]]), "--radius"),
        ("convolve", images(&[&[3, 3]]), "then a kernel"),
        ("convolve", with_kernel(reals(&[&[3, 2]]).remove(0)), "odd sides"),
        ("convolve", with_kernel(Array::new(&[1], vec![f64::NAN])), "finite"),
    ] {
        let error = REFERENCE.run(&job(line, inputs), &Arc::default()).unwrap_err();
        assert!(
            error.status == Status::BadInput && error.message.contains(cause),
            "{line}: {error}"
        );
    }
}

#[test]
fn a_product_deeper_than_a_software_driver_s_loops_is_cut() {
    let ones = |shape: &[usize]| Array::new(shape, vec![1f32; shape.iter().product()]);
    for (a, b) in [
        (vec![1, 479_000], vec![479_000]),
        (vec![5, 479_000], vec![479_000]),
        (vec![5, 600_000], vec![600_000]),
        (vec![1, 600_000], vec![2, 600_000, 1]),
    ] {
        for options in teams(&["vk0"]) {
            let job = Job { options, ..job("matmul", vec![ones(&a), ones(&b)]) };
            let found = ENGINE.run(&job, &Arc::default()).unwrap().arrays[0].to_f64();
            assert!(
                found.len() >= a[0] && found.iter().all(|&sum| sum == a[1] as f64),
                "{found:?}"
            );
        }
    }
}

#[test]
fn a_factor_larger_than_a_buffer_is_cut() {
    let Some(mut adapter) = rowband_vulkan::adapters().into_iter().flatten().next() else { return };
    adapter.info.largest_buffer = 160 << 10;
    let engine = Engine::new(vec![adapter.open(None).unwrap()], Default::default());
    let whole = |height: usize, width: usize| {
        Array::new(&[height, width], (0..height * width).map(|at| (at % 7) as f32 - 3.0).collect())
    };
    for line in ["matmul", "matmul split-f16=true"] {
        let job = job(line, vec![whole(9, 400), whole(400, 131)]);
        let [found, expected] =
            [&engine, &REFERENCE].map(|it| it.run(&job, &Arc::default()).unwrap());
        assert_eq!(found.arrays, expected.arrays, "{line}");
    }
}
