//! Floating-point numbers of 8, 6 and 4 bits, each in the low bits of a byte.

use despina_tensor::DType;

/// How a number becomes a power of two. The other formats round to the nearest, ties to even.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Rounding {
    #[default]
    Up,
    Down,
    /// Ties go up.
    Nearest,
}

#[derive(Clone, Copy, PartialEq)]
enum Specials {
    /// Infinity follows the largest number, and NaNs follow that.
    Ieee,
    /// The code of all ones is NaN.
    Nan,
    /// The code of minus zero is NaN.
    NanForMinusZero,
    None,
}

struct Format {
    mantissa: u32,
    bias: u32,
    /// The code of the largest number.
    largest: u32,
    sign: u32,
    specials: Specials,
}

#[inline(always)]
fn format(dtype: DType) -> Format {
    let (mantissa, bias, largest, specials) = match dtype {
        DType::F8E4M3FN => (3, 7, 0x7e, Specials::Nan),
        DType::F8E4M3FNUZ => (3, 8, 0x7f, Specials::NanForMinusZero),
        DType::F8E5M2 => (2, 15, 0x7b, Specials::Ieee),
        DType::F8E5M2FNUZ => (2, 16, 0x7f, Specials::NanForMinusZero),
        DType::F6E2M3 => (3, 1, 0x1f, Specials::None),
        DType::F6E3M2 => (2, 3, 0x1f, Specials::None),
        DType::F4E2M1 => (1, 1, 0x7, Specials::None),
        _ => unreachable!("{dtype} is no narrow float"),
    };
    Format { mantissa, bias, largest, sign: 1 << (dtype.bits() - 1), specials }
}

/// The value of an element of a float type of 8 bits or fewer. It is exact.
#[inline]
pub fn decode(dtype: DType, byte: u8) -> f32 {
    let byte = u32::from(byte);
    if dtype == DType::F8E8M0 {
        return match byte {
            0 => f32::from_bits(1 << 22),
            0xff => f32::NAN,
            _ => f32::from_bits(byte << 23),
        };
    }
    let Format { mantissa, bias, largest, sign, specials } = format(dtype);
    let code = byte & (sign - 1);
    let magnitude = match specials {
        Specials::Ieee if code == largest + 1 => f32::INFINITY,
        Specials::NanForMinusZero if byte == sign => return f32::NAN,
        _ if code > largest => f32::NAN,
        _ if code >> mantissa == 0 => code as f32 * f32::from_bits((128 - bias - mantissa) << 23),
        _ => f32::from_bits((code << (23 - mantissa)) + ((127 - bias) << 23)),
    };
    if byte & sign == 0 { magnitude } else { -magnitude }
}

/// The nearest element of a float type of 8 bits or fewer; `float8_e8m0fnu` rounds up.
///
/// Without `saturate`, what is too large becomes infinity or NaN, if the type has either.
/// A type without NaN gives zero for it.
#[inline]
pub fn encode(dtype: DType, x: f32, saturate: bool) -> u8 {
    if dtype == DType::F8E8M0 {
        return encode_power_of_two(x, saturate, Rounding::Up);
    }
    let Format { mantissa, bias, largest, sign, specials } = format(dtype);
    let (bits, dropped) = (x.abs().to_bits(), 23 - mantissa);
    let rounded = if bits >> 23 > 127 - bias {
        let half = (1 << (dropped - 1)) - 1 + (bits >> dropped & 1);
        ((bits + half) >> dropped) - ((127 - bias) << mantissa)
    } else {
        // The last place of this number is the step between subnormals, so the sum rounds to it.
        let anchor = f32::from_bits((128 - bias + dropped) << 23);
        (x.abs() + anchor).to_bits() - anchor.to_bits()
    };
    let code = match specials {
        Specials::None if x.is_nan() => 0,
        Specials::NanForMinusZero if x.is_nan() => return sign as u8,
        Specials::NanForMinusZero if rounded == 0 => return 0,
        Specials::Ieee if x.is_nan() => largest + 3,
        _ if x.is_nan() => largest + 1,
        _ if rounded <= largest => rounded,
        _ if saturate || specials == Specials::None => largest,
        Specials::NanForMinusZero => return sign as u8,
        _ => largest + 1,
    };
    (code | if x.is_sign_negative() { sign } else { 0 }) as u8
}

/// `|x|` as a `float8_e8m0fnu`. Without `saturate`, what is out of range becomes NaN.
#[inline]
pub fn encode_power_of_two(x: f32, saturate: bool, rounding: Rounding) -> u8 {
    const NAN: u8 = 0xff;
    /// The bits of 2^-127, which is subnormal in `f32`.
    const SMALLEST: u32 = 1 << 22;
    let bits = x.to_bits() & !(1 << 31);
    let (exponent, fraction) = match bits {
        _ if x.is_nan() => return NAN,
        ..SMALLEST => return if saturate { 0 } else { NAN },
        _ if bits < 2 * SMALLEST => (0, (bits - SMALLEST) << 1),
        _ => (bits >> 23, bits % (1 << 23)),
    };
    let up = match rounding {
        Rounding::Up => fraction > 0,
        Rounding::Down => false,
        Rounding::Nearest => fraction >= 1 << 22,
    };
    (exponent + u32::from(up)).min(u32::from(NAN - u8::from(saturate))) as u8
}
