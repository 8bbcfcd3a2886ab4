//! Short runs of the two generators. `cargo xtask programs` and `cargo xtask mutants` make long ones.

use std::path::Path;
use std::{fs, io};

use ijen_generators::{Difference, Rig, mutants, programs};
use ijen_locate::Jdk;

fn check(name: &str, compare: impl FnOnce(&Rig<'_>) -> io::Result<Vec<Difference>>) {
    let jdk = Jdk::find_any().unwrap_or_else(|error| panic!("{error}"));
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join(name);
    fs::create_dir_all(&folder).unwrap();
    let rig = Rig { jdk: &jdk, ijen: env!("CARGO_BIN_EXE_ijen").as_ref(), folder: &folder };
    let differences = compare(&rig).unwrap_or_else(|error| panic!("{error}"));
    assert!(differences.is_empty(), "{}", differences.iter().map(|found| format!("{found}\n")).collect::<String>());
}

#[test]
fn random_programs_compute_what_they_do_on_hotspot() {
    check("programs", |rig| programs::compare(rig, 0..10, &programs::MODES));
}

#[test]
fn damaged_classes_are_treated_as_hotspot_treats_them() {
    check("mutants", |rig| mutants::Originals::compile(rig)?.compare(rig, 0..3000));
}
