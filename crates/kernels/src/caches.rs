//! The size of the cache that blocks are cut to. It changes no bit, and no size of memory.

use std::fs::read_to_string;
use std::num::NonZero;

use once_cell::race::OnceNonZeroUsize;

/// For a system that does not say.
const USUAL: NonZero<usize> = NonZero::new(1 << 20).unwrap();

/// The bytes of one core's second-level cache. Only the first call allocates, and the making of an
/// [`Isa`](crate::Isa) is one.
pub(crate) fn second_level() -> usize {
    static SIZE: OnceNonZeroUsize = OnceNonZeroUsize::new();
    SIZE.get_or_init(|| reported().unwrap_or(USUAL)).get()
}

/// What Linux says.
fn reported() -> Option<NonZero<usize>> {
    (0..4).find_map(|index| {
        let read = |name: &str| {
            read_to_string(format!("/sys/devices/system/cpu/cpu0/cache/index{index}/{name}")).ok()
        };
        read("level").filter(|level| level.trim() == "2")?;
        NonZero::new(read("size")?.trim().strip_suffix('K')?.parse::<usize>().ok()? << 10)
    })
}
