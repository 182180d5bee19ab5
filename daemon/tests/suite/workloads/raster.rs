//! `raster`.

use super::{assert_refused, cpu, each_kind, run};
use crate::common::teams;
use rowband_core::internal::array::Array;
use rowband_scheduler::job::{Options, Strategy};
use rowband_scheduler::routines::find;

const SKY: [u8; 3] = [222, 235, 250];

fn hills(size: usize) -> Vec<Array> {
    (find("raster").unwrap().example)(size, 1).1
}

fn draw(settings: &str, mesh: &[Array], options: &Options) -> Array {
    run(&format!("raster {settings}"), mesh, options).arrays.remove(0)
}

#[test]
fn every_mode_gives_one_picture_under_every_split() {
    let mesh = hills(200);
    let mut splits = teams(&["vk0", "vk0,cpu", "vk0,vk0,cpu"]);
    splits.last_mut().into_iter().for_each(|options| options.strategy = Strategy::Samples);
    splits.push(Options { strategy: Strategy::Samples, ..cpu() });
    for mode in [
        "aa=none",
        "aa=fsaa samples=8 frames=3",
        "aa=adaptive samples=2",
        "aa=adaptive samples=16",
        "aa=msaa samples=64",
        "aa=msaa samples=128",
        "aa=csaa samples=8x",
        "aa=csaa samples=8xQ",
        "aa=csaa samples=16x",
        "aa=csaa samples=16xQ",
    ] {
        let settings = format!("{mode} width=35 height=19");
        let expected = draw(&settings, &mesh, &cpu());
        for options in &splits {
            assert!(draw(&settings, &mesh, options) == expected, "{mode} with {options:?}");
        }
    }
}

#[test]
fn two_devices_with_four_samples_each_match_one_with_eight() {
    let mesh = hills(200);
    let settings = "aa=fsaa samples=8 width=96 height=54";
    for pair in teams(&["vk0,vk0"]) {
        let split = run(
            &format!("raster {settings}"),
            &mesh,
            &Options { strategy: Strategy::Samples, ..pair },
        );
        assert_eq!(
            split.report.devices.iter().map(|device| device.share).collect::<Vec<_>>(),
            [0.5, 0.5]
        );
        assert!(split.arrays[0] == draw(settings, &mesh, &teams(&["vk0"])[0]));
    }
}

#[test]
fn a_large_mesh_and_a_tall_picture_take_several_dispatches() {
    // Over 16,384 triangles, and then over 64 MiB of samples.
    for (size, settings) in
        [(1200, "width=131 height=77"), (20, "width=2048 height=17 aa=fsaa samples=256")]
    {
        let expected = draw(settings, &hills(size), &cpu());
        for options in teams(&["vk0"]) {
            assert!(draw(settings, &hills(size), &options) == expected, "{settings}");
        }
    }
}

#[test]
fn the_error_falls_as_samples_rise() {
    let mesh = hills(160);
    let levels = |mode: &str| draw(&format!("{mode} width=160 height=90"), &mesh, &cpu()).to_f64();
    let truth = levels("aa=fsaa samples=256");
    let error =
        |mode: &str| levels(mode).iter().zip(&truth).map(|(a, b)| (a - b).powi(2)).sum::<f64>();
    let rising =
        |name| [2, 4, 8, 16, 64].map(|count| format!("aa={name} samples={count}")).to_vec();
    let coverage =
        ["aa=msaa samples=4", "aa=csaa samples=8", "aa=csaa samples=16", "aa=csaa samples=16xQ"];
    for modes in
        [rising("fsaa"), rising("adaptive"), rising("msaa"), coverage.map(String::from).to_vec()]
    {
        let errors: Vec<_> =
            ["aa=none".into()].iter().chain(&modes).map(|mode| error(mode)).collect();
        assert!(errors.is_sorted_by(|a, b| a > b), "{modes:?}: {errors:?}");
    }
}

/// Two squares face the camera. Their normals differ, and so do their colours.
#[test]
fn the_nearer_triangle_hides_the_other_in_any_order() {
    let square = |half: f64, z: f64, normal: [f64; 3]| {
        let corners =
            [[-1.0, -1.0], [1.0, -1.0], [1.0, 1.0], [-1.0, -1.0], [-1.0, 1.0], [1.0, 1.0]];
        corners.map(|[x, y]| [[half * x, half * y, z], normal]).as_flattened().concat()
    };
    let large = square(1.0, 0.0, [0.0, 0.0, 1.0]);
    let small = square(0.5, 0.1, [0.0, 1.0, 0.0]);
    for (order, options) in
        [[&large[..], &small], [&small, &large]].iter().zip(each_kind().iter().cycle())
    {
        let mesh = [Array::new(&[4, 3, 6], order.concat())];
        let picture = draw("width=80 height=50 turn=0 tilt=0 frames=2", &mesh, options);
        let [front, back] =
            [0, 1].map(|frame| &picture.values::<u8>().as_chunks::<3>().0[4000 * frame..][..4000]);
        let count =
            |frame: &[[u8; 3]], colour| frame.iter().filter(|&&pixel| pixel == colour).count();
        // The large square spans 48 rows, with no crack along its diagonal.
        assert_eq!(count(back, SKY), 4000 - 48 * 48);
        assert_eq!(count(back, back[25 * 80 + 40]), 48 * 48);
        assert_eq!(count(front, back[25 * 80 + 40]), 48 * 48 - 24 * 24);
    }
}

#[test]
fn broken_meshes_and_settings_are_refused() {
    let triangle = |value: f64| [Array::new(&[1, 3, 3], vec![value; 9])];
    assert_refused("raster", &triangle(1.0), "the mesh has no size");
    assert_refused("raster", &triangle(f64::INFINITY), "row 1 of MESH holds inf");
    assert_refused("raster", &[Array::new(&[3, 3], vec![0.0; 9])], "triangles x 3 x 3");
    assert_refused("raster samples=6", &hills(1), "a power of two");
    assert_refused("raster aa=csaa samples=4", &hills(1), "8, 8xQ, 16 or 16xQ");
    assert_refused("raster width=0", &hills(1), "--width must be");
    let line = [Array::new(&[1, 3, 3], vec![0.0, -1e300, 0.0, 0.0, 1e300, 0.0, 0.0, 0.0, 0.0])];
    for options in each_kind() {
        assert_eq!(draw("width=2 height=1 tilt=90", &line, &options).values::<u8>(), SKY.repeat(2));
    }
}
