//! As NVML does, the library clears a large static table when it is initialized, and uses little of it.

use std::sync::Mutex;

const BYTES: usize = 16 << 20;
/// The first byte, the last, and some that lie anywhere in their pages.
const MARKS: [usize; 5] = [0, 1 << 20, (2 << 20) + 4095, 13_333_333, BYTES - 1];

static TABLE: Mutex<[u8; BYTES]> = Mutex::new([0; BYTES]);

pub fn clear() {
    let mut table = TABLE.lock().unwrap();
    table.fill(0);
    MARKS.into_iter().for_each(|mark| table[mark] = 1);
}

pub fn is_intact() -> bool {
    let table = TABLE.lock().unwrap();
    MARKS.into_iter().all(|mark| table[mark] == 1)
}
