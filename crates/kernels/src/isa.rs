//! The choice of instruction set.

use std::fmt;

use despina_tensor::{Result, error};

use crate::simd::{Portable, Simd};

/// An instruction set that this CPU has.
#[derive(Clone, Copy)]
pub struct Isa(pub(crate) Token);

#[derive(Clone, Copy)]
pub(crate) enum Token {
    #[cfg(target_arch = "x86_64")]
    Avx512(crate::simd::Avx512),
    #[cfg(target_arch = "x86_64")]
    Avx2(crate::simd::Avx2),
    #[cfg(target_arch = "aarch64")]
    Neon(crate::simd::Neon),
    Portable(Portable<4>),
    /// Slow, but it has the tiles of AVX-512, so that every machine can test them.
    Portable16(Portable<16>),
}

/// Evaluates `$body` with `$simd` bound to the token of `$isa`, and compiled for it.
///
/// Whatever the body calls with vectors must be `#[inline(always)]`, closures included.
macro_rules! dispatch {
    ($isa:expr, $simd:ident => $body:expr) => {{
        use $crate::isa::Token;
        use $crate::simd::Simd as _;
        match $isa.0 {
            #[cfg(target_arch = "x86_64")]
            Token::Avx512($simd) => $simd.vectorize(
                #[inline(always)]
                || $body,
            ),
            #[cfg(target_arch = "x86_64")]
            Token::Avx2($simd) => $simd.vectorize(
                #[inline(always)]
                || $body,
            ),
            #[cfg(target_arch = "aarch64")]
            Token::Neon($simd) => $simd.vectorize(
                #[inline(always)]
                || $body,
            ),
            Token::Portable($simd) => $simd.vectorize(
                #[inline(always)]
                || $body,
            ),
            Token::Portable16($simd) => $simd.vectorize(
                #[inline(always)]
                || $body,
            ),
        }
    }};
}
pub(crate) use dispatch;

impl Isa {
    /// Every instruction set that this CPU has, fastest first.
    pub fn available() -> impl Iterator<Item = Self> {
        // Read now, since a running kernel may not allocate.
        crate::caches::second_level();
        let tokens = [
            #[cfg(target_arch = "x86_64")]
            crate::simd::Avx512::detect().map(Token::Avx512),
            #[cfg(target_arch = "x86_64")]
            crate::simd::Avx2::detect().map(Token::Avx2),
            #[cfg(target_arch = "aarch64")]
            Some(Token::Neon(crate::simd::Neon)),
            Some(Token::Portable(Portable)),
            Some(Token::Portable16(Portable)),
        ];
        tokens.into_iter().flatten().map(Self)
    }

    pub fn best() -> Self {
        Self::available().next().expect("the portable kernels run everywhere")
    }

    pub fn named(name: &str) -> Result<Self> {
        Self::available().find(|isa| isa.name().eq_ignore_ascii_case(name)).ok_or_else(|| {
            let names = Vec::from_iter(Self::available().map(Self::name)).join(", ");
            error!(InvalidInput, "{name:?} is no instruction set of this CPU, which has {names}")
        })
    }

    pub fn name(self) -> &'static str {
        self.traits().0
    }

    /// The `f32` elements in a vector.
    pub(crate) fn lanes(self) -> usize {
        self.traits().1
    }

    /// The columns of a product that are summed in registers at once.
    pub(crate) fn panel_width(self) -> usize {
        self.traits().2
    }

    #[inline]
    fn traits(self) -> (&'static str, usize, usize) {
        fn of<S: Simd>(_: S) -> (&'static str, usize, usize) {
            (S::NAME, S::LANES, S::LANES * S::PANEL_VECTORS)
        }
        match self.0 {
            #[cfg(target_arch = "x86_64")]
            Token::Avx512(simd) => of(simd),
            #[cfg(target_arch = "x86_64")]
            Token::Avx2(simd) => of(simd),
            #[cfg(target_arch = "aarch64")]
            Token::Neon(simd) => of(simd),
            Token::Portable(simd) => of(simd),
            Token::Portable16(simd) => of(simd),
        }
    }
}

impl fmt::Debug for Isa {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}
