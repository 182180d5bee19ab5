//! A program written against release 90fee7e, which uses every public item of `rowband` and
//! `rowband_core`. If it has to change, so would users' programs.

use rowband::{Array, Client, Element, Engine, Error, Job, Outcome};
use std::fmt::Debug;
use std::path::Path;

fn holds<T: Element + PartialEq + Debug>(value: T) -> Result<(), Error> {
    let array = Array::new(&[1, 1], vec![value])?;
    assert_eq!(array.shape(), [1, 1]);
    assert_eq!(array.values::<T>(), Some(&[value][..]));
    assert_eq!(array.clone(), array);
    Ok(())
}

fn is_plain_data<T: Clone + Debug + Send + Sync + Unpin + 'static>() {}
fn is_error<T: std::error::Error + PartialEq>() {}
fn is_shared<T: Send + Sync>() {}

fn arrays() -> Result<(), Error> {
    holds(1.5f64).and(holds(1.5f32)).and(holds(1u8)).and(holds(1u32)).and(holds(-1i32))?;
    assert_eq!(Array::new(&[1], vec![1.0f64])?.values::<f32>(), None);
    assert_eq!(Array::new(&[2], vec![1.0]).unwrap_err().code(), "bad_input");
    assert_eq!(Array::complex(&[1], vec![1u8, 2]).unwrap_err().code(), "bad_input");
    Ok(())
}

fn jobs(ran_in: &str, mut run: impl FnMut(&Job) -> Result<Outcome, Error>) -> Result<(), Error> {
    let a = Array::new(&[2, 2], vec![2.0, 1.0, 4.0, 5.0])?;
    let b = Array::new(&[2], vec![4.0, 14.0])?;
    let job = Job::solve(a.clone(), b.clone());
    let outcome = run(&job.devices(&["cpu"]).strategy("single").precision("f64").priority(-1))?;
    assert_eq!(outcome.arrays()[0].values(), Some(&[1.0, 2.0][..]));
    let status: String = outcome.status();
    assert_eq!(status, "ok");
    let report: String = outcome.report_json();
    assert!(report.contains(r#""n":2"#) && report.contains(&format!(r#""ran_in":"{ran_in}""#)));

    let unit = |shape| Array::complex(shape, vec![0f32, 2.0]);
    let outcome = run(&Job::new("solve", [unit(&[1, 1])?, unit(&[1])?]))?;
    assert_eq!(outcome.arrays()[0].values(), Some(&[1f32, 0.0][..]));

    let maxima = Job::new("reduce", vec![a]).parameter("kind", "max").parameter("rows", true);
    assert_eq!(run(&maxima)?.arrays()[0].values(), Some(&[2.0, 5.0][..]));

    let error = run(&Job::solve(Array::new(&[2, 2], vec![1.0; 4])?, b)).unwrap_err();
    assert_eq!(error.code(), "singular");
    assert!(error.to_string().contains("singular"));
    assert_eq!(run(&Job::new("absent", [])).unwrap_err().code(), "bad_input");
    Ok(())
}

fn without_std() -> Result<(), rowband_core::Error> {
    use rowband_core::{Error, Quality, solve, workspace_len};
    let mut workspace = [0.0; workspace_len(2)];
    let mut b = [4.0, 14.0];
    let quality = solve(2, &[2.0, 1.0, 4.0, 5.0], &mut b, &mut workspace)?;
    let Quality { backward_error, rcond, .. } = quality;
    assert_eq!(b, [1.0, 2.0]);
    assert!(quality.is_well_conditioned() && backward_error < 1e-15 && rcond > 0.01);
    for (a, error) in [
        (&[1.0][..], Error::Shape),
        (&[f64::NAN; 4], Error::NotFinite),
        (&[1.0; 4], Error::Singular),
    ] {
        assert_eq!(solve(2, a, &mut b, &mut workspace), Err(error));
    }
    assert_eq!(solve(1, &[1e-300], &mut [1e300], &mut workspace), Err(Error::Inaccurate));
    Ok(())
}

/// `socket` is that of a daemon with the CPU open.
pub fn run(socket: &Path) -> Result<(), Box<dyn std::error::Error>> {
    is_plain_data::<(Array, Job, Outcome, Error, rowband_core::Quality, rowband_core::Error)>();
    is_error::<Error>();
    is_shared::<(Engine, Client)>();
    arrays()?;
    let engine = Engine::open(&["cpu"])?;
    jobs("process", |job| engine.run(job))?;
    let mut client = Client::connect(Some(socket))?;
    jobs("daemon", |job| client.run(job))?;
    let absent = Client::connect(Some(&socket.with_extension("absent")));
    assert_eq!(absent.err().as_ref().map(Error::code), Some("no_daemon"));
    Ok(without_std()?)
}
