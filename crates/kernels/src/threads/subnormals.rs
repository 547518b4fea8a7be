//! The floating-point mode of compute threads.
//!
//! Subnormal numbers count as zero. They cost a hundred cycles each on many CPUs, and a thread that
//! kept another library's mode would give different bits from its neighbours.

/// Restores the thread's mode when dropped.
pub(super) struct FlushSubnormals(control::Mode);

impl FlushSubnormals {
    pub fn enable() -> Self {
        let saved = Self(control::get());
        control::set(control::FLUSHING);
        saved
    }
}

impl Drop for FlushSubnormals {
    fn drop(&mut self) {
        control::set(self.0);
    }
}

#[cfg(target_arch = "x86_64")]
mod control {
    use std::arch::asm;

    pub type Mode = u32;
    /// MXCSR: round to nearest, no traps, flush to zero, denormals are zero.
    pub const FLUSHING: Mode = 0x1f80 | 1 << 15 | 1 << 6;

    pub fn get() -> Mode {
        let mut mode = 0;
        // SAFETY: it writes the four bytes of `mode`.
        unsafe { asm!("stmxcsr [{}]", in(reg) &mut mode, options(nostack)) };
        mode
    }

    pub fn set(mode: Mode) {
        // SAFETY: the mode is valid, and no memory access depends on how a subnormal rounds.
        unsafe { asm!("ldmxcsr [{}]", in(reg) &mode, options(nostack)) };
    }
}

#[cfg(target_arch = "aarch64")]
mod control {
    use std::arch::asm;

    pub type Mode = u64;
    /// FPCR: round to nearest, no traps, flush to zero.
    pub const FLUSHING: Mode = 1 << 24;

    pub fn get() -> Mode {
        let mode;
        // SAFETY: it only reads a register.
        unsafe { asm!("mrs {}, fpcr", out(reg) mode, options(nostack)) };
        mode
    }

    pub fn set(mode: Mode) {
        // SAFETY: the mode is valid, and no memory access depends on how a subnormal rounds.
        unsafe { asm!("msr fpcr, {}", in(reg) mode, options(nostack)) };
    }
}

/// Elsewhere every thread keeps IEEE subnormals.
#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
mod control {
    pub type Mode = ();
    pub const FLUSHING: Mode = ();

    pub fn get() -> Mode {}

    pub fn set(_: Mode) {}
}
