//! Damaged class files, which both VMs must refuse with the same error or accept after loading the same classes.

mod damage;
mod subroutines;

use std::ops::Range;
use std::path::Path;
use std::{fs, io};

use fastrand::Rng;

use crate::{Difference, Rig, programs};

const SOURCES: [(&str, &str); 4] = [
    ("Awkward.java", include_str!("../../java/Awkward.java")),
    ("Modern.java", include_str!("../../java/Modern.java")),
    ("base/Guarded.java", include_str!("../../java/base/Guarded.java")),
    ("LinkMutants.java", include_str!("../../java/LinkMutants.java")),
];

/// The compiled classes that mutants are made from.
pub struct Originals {
    /// A class is here once for each share of the mutants that it gets.
    classes: Vec<Vec<u8>>,
}

pub struct Mutant {
    /// The binary name of the original.
    pub name: String,
    pub bytes: Vec<u8>,
    description: String,
    /// Whether at most one method can be at fault.
    is_local: bool,
}

impl Originals {
    pub fn compile(rig: &Rig<'_>) -> io::Result<Self> {
        let mut sources = SOURCES.map(|(name, text)| (name.to_owned(), text.to_owned())).to_vec();
        sources.extend((0..2).map(|seed| (format!("P{seed}.java"), programs::generate(seed))));
        rig.compile("originals", &sources)?;
        let mut files: Vec<_> =
            fs::read_dir(rig.folder.join("originals"))?.map(|entry| Ok(entry?.path())).collect::<io::Result<_>>()?;
        files.retain(|path| path.extension() == Some("class".as_ref()));
        files.sort();
        let shares = |path: &Path| match path.file_stem().and_then(|name| name.to_str()) {
            Some("Awkward") => 30,
            Some("Modern" | "Awkward$Inner" | "Modern$Pair") => 4,
            _ => 1,
        };
        let mut classes = Vec::new();
        for path in files {
            classes.extend(std::iter::repeat_n(fs::read(&path)?, shares(&path)));
        }
        Ok(Self { classes })
    }

    pub fn mutate(&self, seed: u64) -> Mutant {
        let random = &mut Rng::with_seed(seed);
        // No compiler that runs on this JDK writes `jsr`.
        let original =
            if random.u32(..8) == 0 { subroutines::class(random) } else { crate::pick(random, &self.classes).clone() };
        damage::apply(random, original)
    }

    /// Runs one batch.
    pub fn compare(&self, rig: &Rig<'_>, seeds: Range<u64>) -> io::Result<Vec<Difference>> {
        let mutants: Vec<_> = seeds.clone().map(|seed| self.mutate(seed)).collect();
        let (mut all, mut cases) = (Vec::new(), Vec::new());
        for mutant in &mutants {
            cases.push(format!("{}:{}:{}", mutant.name, all.len(), mutant.bytes.len()));
            all.extend(&mutant.bytes);
        }
        rig.write("mutants.bin", all)?;
        let driver = "-XX:TieredStopAtLevel=1 -cp originals LinkMutants";
        let (expected, actual) = (rig.run(&rig.jdk.tool("java"), driver, &cases)?, rig.run(rig.ijen, driver, &cases)?);
        let mut differences = Vec::new();
        for (((seed, mutant), hotspot), ijen) in seeds.zip(mutants).zip(expected).zip(actual) {
            if !mutant.agree(&hotspot, &ijen) {
                let input = rig.write(&format!("differences/{seed}/{}.class", mutant.name), mutant.bytes)?;
                differences.push(Difference { seed, setting: mutant.description, input, hotspot, ijen });
            }
        }
        Ok(differences)
    }
}

impl Mutant {
    /// Whether two results name the same step and error, or the same loaded classes.
    fn agree(&self, hotspot: &str, ijen: &str) -> bool {
        // With several faults, either VM may meet any first. HotSpot verifies methods in the order of their names'
        // addresses, and reads past the opcodes that it reserves for itself.
        if ijen.starts_with("link ") && (!self.is_local || ijen.ends_with(": Bad instruction")) {
            return hotspot.starts_with("link ");
        }
        hotspot.split(':').next() == ijen.split(':').next()
    }
}
