//! This module reads what a shared library needs from others, and what it offers them.

use std::collections::{BTreeMap, BTreeSet};

use object::elf::{DT_NEEDED, FileHeader64, Machine};
use object::read::elf::FileHeader;
use object::{NativeEndian, ReadRef, Result};

type Header = FileHeader64<NativeEndian>;
const ENDIAN: NativeEndian = NativeEndian {};
/// glibc defines under a hundred.
const MAX_VERSIONS: usize = 1024;

pub struct Needs {
    pub machine: Machine,
    /// This holds each library's file name, with the symbol versions that it must define.
    pub libraries: BTreeMap<String, BTreeSet<String>>,
}

pub fn needs(library: &[u8]) -> Result<Needs> {
    let header = Header::parse(library)?;
    let sections = header.sections(ENDIAN, library)?;
    let mut libraries = BTreeMap::<_, BTreeSet<_>>::new();
    let dynamic = sections.dynamic_table(ENDIAN, library)?;
    for entry in dynamic.iter().filter(|entry| entry.tag == DT_NEEDED) {
        libraries.entry(text(dynamic.string(entry)?)).or_default();
    }
    if let Some((files, link)) = sections.gnu_verneed(ENDIAN, library)? {
        let strings = sections.strings(ENDIAN, library, link)?;
        for file in files {
            let (file, versions) = file?;
            let wanted = libraries
                .entry(text(file.file(ENDIAN, strings)?))
                .or_default();
            for version in versions {
                wanted.insert(text(version?.name(ENDIAN, strings)?));
            }
        }
    }
    Ok(Needs {
        machine: header.e_machine(ENDIAN),
        libraries,
    })
}

/// Returns the symbol versions that a library defines. Returns `None` for a file that is not built
/// for this machine, which the loader passes over too.
pub fn versions<'data>(
    library: impl ReadRef<'data>,
    machine: Machine,
) -> Result<Option<BTreeSet<String>>> {
    let header = Header::parse(library).ok();
    let Some(header) = header.filter(|header| header.e_machine(ENDIAN) == machine) else {
        return Ok(None);
    };
    let sections = header.sections(ENDIAN, library)?;
    let mut defined = BTreeSet::new();
    if let Some((definitions, link)) = sections.gnu_verdef(ENDIAN, library)? {
        let strings = sections.strings(ENDIAN, library, link)?;
        for definition in definitions.take(MAX_VERSIONS) {
            // The names after the first are those of the version's parents.
            if let Some(own) = definition?.1.next()? {
                defined.insert(text(own.name(ENDIAN, strings)?));
            }
        }
    }
    Ok(Some(defined))
}

fn text(name: &[u8]) -> String {
    String::from_utf8_lossy(name).into()
}
