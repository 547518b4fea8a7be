//! The sizes of one core's caches. They choose block sizes, and so change no bit and no size.

use std::fs::read_to_string;

use once_cell::race::OnceBox;

/// In bytes.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Caches {
    pub first: usize,
    pub second: usize,
}

impl Caches {
    /// For a system that does not say.
    const USUAL: Self = Self { first: 32 << 10, second: 1 << 20 };

    /// Only the first call allocates, and the making of an [`Isa`](crate::Isa) is one.
    pub fn get() -> Self {
        static CACHES: OnceBox<Caches> = OnceBox::new();
        *CACHES.get_or_init(|| {
            let first = reported("1").unwrap_or(Self::USUAL.first);
            Box::new(Self { first, second: reported("2").unwrap_or(Self::USUAL.second) })
        })
    }
}

/// What Linux says of the cache for data at a level.
fn reported(level: &str) -> Option<usize> {
    (0..4).find_map(|index| {
        let read = |name: &str| {
            read_to_string(format!("/sys/devices/system/cpu/cpu0/cache/index{index}/{name}")).ok()
        };
        let is_wanted = read("level")?.trim() == level && read("type")?.trim() != "Instruction";
        let kibibytes: usize = read("size")?.trim().strip_suffix('K')?.parse().ok()?;
        (is_wanted && kibibytes > 0).then(|| kibibytes << 10)
    })
}
