//! Lets the probe step aside just before a profiler in this process takes CUPTI.
//!
//! CUPTI has one subscriber and one pair of buffer callbacks, and does not tell their holder that
//! another wants them. `torch.profiler` would then get no GPU events for the rest of the process. So
//! in each library that links CUPTI, the imports that claim it are pointed here, and passed on.

use std::ffi::{CStr, c_char, c_void};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::SeqCst};

use libc::{Elf64_Sym, PT_DYNAMIC, PT_GNU_RELRO};

use super::objects::{self, Object};

const CLAIMS: [(&CStr, Claim); 4] = [
    (c"cuptiSubscribe", claim::<0>),
    (c"cuptiSubscribe_v2", claim::<1>),
    (c"cuptiActivityRegisterCallbacks", claim::<2>),
    (c"cuptiActivityRegisterCallbacks_v2", claim::<3>),
];
static BEFORE_CLAIM: OnceLock<fn()> = OnceLock::new();
static REAL: [AtomicUsize; CLAIMS.len()] = [const { AtomicUsize::new(0) }; CLAIMS.len()];

/// Each of them takes at most four pointers, which travel in registers.
type Claim = extern "C" fn(usize, usize, usize, usize) -> u32;

const DT_NEEDED: usize = 1;
const DT_PLTRELSZ: usize = 2;
const DT_STRTAB: usize = 5;
const DT_SYMTAB: usize = 6;
const DT_RELA: usize = 7;
const DT_RELASZ: usize = 8;
const DT_JMPREL: usize = 23;
/// `GLOB_DAT` and `JUMP_SLOT`, of x86-64 and of AArch64.
const IMPORT_KINDS: [usize; 4] = [6, 7, 1025, 1026];

/// An `Elf64_Rela`: offset, symbol and kind, addend.
type Relocation = [usize; 3];

extern "C" fn claim<const INDEX: usize>(a: usize, b: usize, c: usize, d: usize) -> u32 {
    let _ = BEFORE_CLAIM.get().map(std::panic::catch_unwind);
    // SAFETY: an import is pointed here only after its real function has been stored.
    unsafe { std::mem::transmute::<usize, Claim>(REAL[INDEX].load(SeqCst))(a, b, c, d) }
}

/// Call it again to cover the libraries loaded since. That is cheap when there are none.
pub fn watch_for_profilers(before_claim: fn()) {
    static SCANNED: AtomicU64 = AtomicU64::new(0);
    BEFORE_CLAIM.get_or_init(|| before_claim);
    if !objects::loaded_since(&SCANNED) {
        return;
    }
    for object in objects::loaded() {
        let Some(library) = object.pin() else {
            continue;
        };
        // SAFETY: the object is pinned, and fully relocated.
        for (slot, index) in unsafe { claiming_imports(&object) }.unwrap_or_default() {
            // SAFETY: only the function's address is taken.
            let Ok(real) =
                (unsafe { library.get::<*const c_void>(CLAIMS[index].0.to_bytes_with_nul()) })
            else {
                continue;
            };
            // A library that links a second CUPTI does not compete for ours.
            let known = REAL[index]
                .compare_exchange(0, *real as usize, SeqCst, SeqCst)
                .err();
            if known.is_none_or(|known| known == *real as usize) {
                // SAFETY: the slot holds an import of this pinned object.
                unsafe { redirect(&object, slot, CLAIMS[index].1 as usize) };
            }
        }
    }
}

/// Returns the address of each such import, with its index in [`CLAIMS`].
///
/// # Safety
/// The object must be loaded and stay so.
unsafe fn claiming_imports(object: &Object) -> Option<Vec<(usize, usize)>> {
    let dynamic = object
        .segments
        .iter()
        .find(|segment| segment.p_type == PT_DYNAMIC)?;
    // SAFETY: these are the tables that the loader itself has read, with the sizes that it used.
    unsafe {
        let start = (object.base + dynamic.p_vaddr as usize) as *const [usize; 2];
        let entries =
            std::slice::from_raw_parts(start, dynamic.p_memsz as usize / size_of::<[usize; 2]>());
        let values = |tag| {
            entries
                .iter()
                .take_while(|entry| entry[0] != 0)
                .filter(move |entry| entry[0] == tag)
                .map(|entry| entry[1])
        };
        // glibc makes these addresses absolute, unless the segment is read-only.
        let address = |tag| {
            values(tag).next().map(|value| {
                if value < object.base {
                    object.base + value
                } else {
                    value
                }
            })
        };
        let strings = address(DT_STRTAB)?;
        let symbols = address(DT_SYMTAB)? as *const Elf64_Sym;
        let text = |offset: usize| CStr::from_ptr((strings + offset) as *const c_char);
        values(DT_NEEDED).find(|&name| text(name).to_bytes().starts_with(b"libcupti"))?;

        let table = |(start, size)| {
            Some(std::slice::from_raw_parts(
                address(start)? as *const Relocation,
                values(size).next()? / size_of::<Relocation>(),
            ))
        };
        let relocations = [(DT_JMPREL, DT_PLTRELSZ), (DT_RELA, DT_RELASZ)]
            .into_iter()
            .filter_map(table)
            .flatten();
        let imports =
            relocations.filter(|[_, info, _]| IMPORT_KINDS.contains(&(info & 0xffff_ffff)));
        let claims = imports.filter_map(|[offset, info, _]| {
            let name = text((*symbols.add(info >> 32)).st_name as usize);
            Some((
                object.base + offset,
                CLAIMS.iter().position(|claim| claim.0 == name)?,
            ))
        });
        Some(claims.collect())
    }
}

/// # Safety
/// `slot` must be an import of the object, and `target` fit to stand in for it.
unsafe fn redirect(object: &Object, slot: usize, target: usize) {
    // SAFETY: the caller's promise. The page is the object's, and gets its protection back.
    unsafe {
        let size = libc::sysconf(libc::_SC_PAGESIZE) as usize;
        let page_of = |address: usize| address & !(size - 1);
        let read_only = object
            .segments
            .iter()
            .filter(|segment| segment.p_type == PT_GNU_RELRO)
            .any(|segment| {
                let start = object.base + segment.p_vaddr as usize;
                (page_of(start)..page_of(start + segment.p_memsz as usize)).contains(&slot)
            });
        let protect =
            |mode| !read_only || libc::mprotect(page_of(slot) as *mut c_void, size, mode) == 0;
        if (slot as *const usize).read_volatile() != target
            && protect(libc::PROT_READ | libc::PROT_WRITE)
        {
            AtomicUsize::from_ptr(slot as *mut usize).store(target, SeqCst);
            protect(libc::PROT_READ);
        }
    }
}
