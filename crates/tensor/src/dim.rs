//! Symbolic integers: sizes that depend on the open axes of a model's inputs.

use std::cmp::Ordering;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fmt::{self, Display};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash, Hasher};
use std::ops::{Add, Mul, Neg, Sub};
use std::sync::Arc;

use crate::shape::List;

/// Bounds the time that arithmetic on an expression can cost.
const MAX_COMPLEXITY: usize = 512;
/// An atom of more parts than this is named, and from then on counts as one.
const MAX_UNNAMED: usize = 24;
/// Bounds the stack that an expression can cost.
const MAX_DEPTH: usize = 400;

/// An integer, or a polynomial in canonical form: equal forms are equal for every input shape.
///
/// Arithmetic never fails. An overflow, a division by zero or a runaway expression gives an
/// [invalid](Self::is_valid) value, which spreads as NaN does.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Dim(Form);

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Form {
    Known(i64),
    Sum { terms: Arc<Terms>, complexity: usize },
    Invalid,
}

/// The coefficient of each sorted product of atoms. The empty product is the constant term.
type Terms = BTreeMap<Vec<Atom>, i64>;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Atom {
    /// An open axis: never negative.
    Symbol(usize, Arc<str>),
    FloorDiv(Dim, Dim),
    Min(Dim, Dim),
    Max(Dim, Dim),
    /// The common size of axes that are each either that size or 1.
    Broadcast(BTreeSet<Dim>),
    Named(Named),
}

/// A large atom under its digest. A chain of slices repeats each size several times in the next, so
/// without names, comparing and evaluating it would take exponential time.
#[derive(Clone)]
struct Named {
    digest: [u64; 2],
    depth: usize,
    non_negative: bool,
    atom: Arc<Atom>,
}

/// The sizes of the open axes, and what has been worked out from them.
pub struct Bindings {
    symbols: Vec<i64>,
    named: HashMap<[u64; 2], Option<i64>>,
}

impl Bindings {
    /// Open axis `i` has the size `symbols[i]`.
    pub fn new(symbols: Vec<i64>) -> Self {
        Self { symbols, named: HashMap::new() }
    }

    /// Gives an axis its size, or a new one.
    pub fn bind(&mut self, index: usize, size: usize) {
        self.symbols.resize(self.symbols.len().max(index + 1), 0);
        if std::mem::replace(&mut self.symbols[index], size as i64) != size as i64 {
            self.named.clear();
        }
    }
}

const INVALID: Dim = Dim(Form::Invalid);

impl Dim {
    /// The open axis whose size is at `index` of the [`Bindings`].
    pub fn symbol(index: usize, name: &str) -> Self {
        Atom::Symbol(index, name.into()).into()
    }

    /// A size that only a run can tell. A shape rule may give it as a whole axis, and must not
    /// compute with it: the compiler puts a new symbol in the place of each.
    pub fn unknown() -> Self {
        Self::symbol(usize::MAX, "")
    }

    pub fn is_unknown(&self) -> bool {
        matches!(self.as_symbol(), Some((usize::MAX, _)))
    }

    pub fn known(&self) -> Option<i64> {
        match self.0 {
            Form::Known(value) => Some(value),
            _ => None,
        }
    }

    /// The value, if it is known and can be the size of an axis.
    pub fn size(&self) -> Option<usize> {
        self.known()?.try_into().ok()
    }

    /// The index and name, if this is one open axis and nothing more.
    pub fn as_symbol(&self) -> Option<(usize, &str)> {
        match self.as_atom()? {
            Atom::Symbol(index, name) => Some((*index, name)),
            _ => None,
        }
    }

    pub fn is_valid(&self) -> bool {
        self.0 != Form::Invalid
    }

    /// Whether both are known, and differ. Other pairs may or may not turn out equal.
    pub fn conflicts_with(&self, other: &Self) -> bool {
        matches!((self.known(), other.known()), (Some(a), Some(b)) if a != b)
    }

    /// Whether the value is provably at least zero.
    pub fn is_non_negative(&self) -> bool {
        match &self.0 {
            Form::Known(value) => *value >= 0,
            Form::Sum { terms, .. } => terms.iter().all(|(product, coefficient)| {
                *coefficient > 0 && product.iter().all(Atom::is_non_negative)
            }),
            Form::Invalid => false,
        }
    }

    /// `None` if it has no value for these sizes.
    pub fn eval(&self, symbols: &mut Bindings) -> Option<i64> {
        match &self.0 {
            Form::Known(value) => Some(*value),
            Form::Sum { terms, .. } => terms.iter().try_fold(0i64, |sum, (product, factor)| {
                let times = |term: i64, atom: &Atom| term.checked_mul(atom.eval(symbols)?);
                sum.checked_add(product.iter().try_fold(*factor, times)?)
            }),
            Form::Invalid => None,
        }
    }

    pub fn product<'a>(dims: impl IntoIterator<Item = &'a Self>) -> Self {
        dims.into_iter().fold(Self::from(1), |product, dim| product * dim)
    }

    /// Division that rounds towards minus infinity.
    pub fn floor_div(&self, divisor: &Self) -> Self {
        match (self.known(), divisor.known()) {
            (Some(a), Some(b)) => floor_div(a, b).map_or(INVALID, Self::from),
            (_, Some(0)) => INVALID,
            (_, Some(divisor)) if divisor > 0 => self.floor_div_by(divisor),
            _ => self
                .exact_div(divisor)
                .unwrap_or_else(|| Atom::FloorDiv(self.clone(), divisor.clone()).into()),
        }
    }

    pub fn ceil_div(&self, divisor: i64) -> Self {
        (self + (divisor - 1)).floor_div(&divisor.into())
    }

    pub fn smaller(&self, other: &Self) -> Self {
        match self.ordered(other) {
            Ok((low, _)) => low.clone(),
            Err((a, b)) => Atom::Min(a, b).into(),
        }
    }

    pub fn larger(&self, other: &Self) -> Self {
        match self.ordered(other) {
            Ok((_, high)) => high.clone(),
            Err((a, b)) => Atom::Max(a, b).into(),
        }
    }

    /// The size that two axes broadcast to, or `None` if they provably cannot.
    pub fn broadcast(&self, other: &Self) -> Option<Self> {
        Some(match (self.known(), other.known()) {
            _ if self == other => self.clone(),
            (Some(1), _) => other.clone(),
            (_, Some(1)) => self.clone(),
            (Some(_), Some(_)) => return None,
            (Some(size), None) | (None, Some(size)) => size.into(),
            // As when a table of positions is cut to the length of a sequence.
            _ if other.caps(self) => self.clone(),
            _ if self.caps(other) => other.clone(),
            (None, None) => {
                let members = |dim: &Self| match dim.as_atom() {
                    Some(Atom::Broadcast(members)) => members.clone(),
                    Some(Atom::Named(Named { atom, .. }))
                        if matches!(**atom, Atom::Broadcast(_)) =>
                    {
                        atom.operands().into_iter().cloned().collect()
                    }
                    _ => BTreeSet::from([dim.clone()]),
                };
                Atom::Broadcast(&members(self) | &members(other)).into()
            }
        })
    }

    /// Whether this is the smaller of `size` and a positive number, and so is 1 if `size` is.
    fn caps(&self, size: &Self) -> bool {
        matches!(self.as_atom(), Some(Atom::Min(cap, of)) if of == size && cap.known() >= Some(1))
    }

    /// The pair as (low, high) if their order is provable, or else in canonical order.
    fn ordered<'a>(&'a self, other: &'a Self) -> Result<(&'a Self, &'a Self), (Self, Self)> {
        let at_most = |a: &Self, b: &Self| match (a.known(), b.known()) {
            (Some(a), Some(b)) => a <= b,
            // Exporters write the extremes for "to the end" and "from the start".
            (_, Some(i64::MAX)) | (Some(i64::MIN), _) => a.is_valid() && b.is_valid(),
            _ => (b - a).is_non_negative(),
        };
        if at_most(self, other) {
            Ok((self, other))
        } else if at_most(other, self) {
            Ok((other, self))
        } else {
            Err((self.min(other).clone(), self.max(other).clone()))
        }
    }

    /// Moves whole multiples out of the quotient, so that `(h - 1) / 2 + 1` is `(h + 1) / 2`.
    fn floor_div_by(&self, divisor: i64) -> Self {
        let Some(terms) = self.terms() else { return INVALID };
        // The constant term keeps a remainder that is not negative; no other coefficient grows.
        let split = |product: &[Atom], c: i64| match product {
            [] => [c.div_euclid(divisor), c.rem_euclid(divisor)],
            _ => [c / divisor, c % divisor],
        };
        let [whole, rest] = [0, 1].map(|part| {
            Self::sum(
                terms.iter().map(|(product, c)| Some((product.clone(), split(product, *c)[part]))),
            )
        });
        match rest.known() {
            Some(_) => whole,
            None => whole + &Self::from(Atom::FloorDiv(rest, divisor.into())),
        }
    }

    /// The quotient, if `divisor` is a single term that divides every term.
    fn exact_div(&self, divisor: &Self) -> Option<Self> {
        let mut divisor_terms = divisor.terms()?;
        if self == divisor {
            return Some(1.into());
        }
        let (factors, scale) = divisor_terms.pop_first().filter(|_| divisor_terms.is_empty())?;
        let quotient = Self::sum(self.terms()?.into_iter().map(|(mut product, coefficient)| {
            for factor in &factors {
                product.remove(product.iter().position(|atom| atom == factor)?);
            }
            (coefficient.checked_rem(scale)? == 0).then(|| (product, coefficient / scale))
        }));
        quotient.is_valid().then_some(quotient)
    }

    fn terms(&self) -> Option<Terms> {
        match &self.0 {
            Form::Known(value) => Some(Terms::from([(Vec::new(), *value)])),
            Form::Sum { terms, .. } => Some(Terms::clone(terms)),
            Form::Invalid => None,
        }
    }

    fn atoms(&self) -> impl Iterator<Item = &Atom> {
        let terms = if let Form::Sum { terms, .. } = &self.0 { Some(terms) } else { None };
        terms.into_iter().flat_map(|terms| terms.keys().flatten())
    }

    fn as_atom(&self) -> Option<&Atom> {
        let Form::Sum { terms, .. } = &self.0 else { return None };
        match terms.first_key_value()? {
            (product, 1) if terms.len() == 1 && product.len() == 1 => product.first(),
            _ => None,
        }
    }

    /// Collects like terms. A missing term makes the sum invalid.
    fn sum(parts: impl IntoIterator<Item = Option<(Vec<Atom>, i64)>>) -> Self {
        let mut terms = Terms::new();
        for part in parts {
            let Some((product, coefficient)) = part else { return INVALID };
            let total = terms.entry(product).or_default();
            let Some(sum) = total.checked_add(coefficient) else { return INVALID };
            *total = sum;
        }
        terms.retain(|_, coefficient| *coefficient != 0);
        match terms.keys().flatten().map(Atom::complexity).sum() {
            0 => terms.into_values().sum::<i64>().into(),
            complexity @ ..=MAX_COMPLEXITY => Self(Form::Sum { terms: terms.into(), complexity }),
            _ => INVALID,
        }
    }

    fn complexity(&self) -> usize {
        match self.0 {
            Form::Known(_) => 0,
            Form::Sum { complexity, .. } => complexity,
            Form::Invalid => MAX_COMPLEXITY,
        }
    }

    fn plus(&self, other: &Self) -> Option<Self> {
        if let (Some(a), Some(b)) = (self.known(), other.known()) {
            return a.checked_add(b).map(Self::from);
        }
        Some(Self::sum(self.terms()?.into_iter().chain(other.terms()?).map(Some)))
    }

    fn minus(&self, other: &Self) -> Option<Self> {
        self.plus(&-other)
    }

    fn times(&self, other: &Self) -> Option<Self> {
        if let (Some(a), Some(b)) = (self.known(), other.known()) {
            return a.checked_mul(b).map(Self::from);
        }
        let (left, right) = (self.terms()?, other.terms()?);
        let pairs = left.iter().flat_map(|a| right.iter().map(move |b| (a, b)));
        Some(Self::sum(pairs.map(|((a, a_factor), (b, b_factor))| {
            let mut product = [a.as_slice(), b].concat();
            product.sort();
            Some((product, a_factor.checked_mul(*b_factor)?))
        })))
    }
}

fn floor_div(a: i64, b: i64) -> Option<i64> {
    let rounded_up = a.checked_rem(b)? != 0 && (a < 0) != (b < 0);
    Some(a / b - i64::from(rounded_up))
}

impl Atom {
    fn eval(&self, symbols: &mut Bindings) -> Option<i64> {
        match self {
            Self::Symbol(index, _) => symbols.symbols.get(*index).copied(),
            Self::Named(named) => symbols.named.get(&named.digest).copied().unwrap_or_else(|| {
                let value = named.atom.eval(symbols);
                *symbols.named.entry(named.digest).or_insert(value)
            }),
            Self::FloorDiv(a, b) => floor_div(a.eval(symbols)?, b.eval(symbols)?),
            Self::Min(a, b) => Some(a.eval(symbols)?.min(b.eval(symbols)?)),
            Self::Max(a, b) => Some(a.eval(symbols)?.max(b.eval(symbols)?)),
            Self::Broadcast(members) => members.iter().try_fold(1, |common, member| {
                Dim::from(common).broadcast(&member.eval(symbols)?.into())?.known()
            }),
        }
    }

    fn is_non_negative(&self) -> bool {
        match self {
            Self::Symbol(..) | Self::Broadcast(_) => true,
            Self::Named(named) => named.non_negative,
            Self::FloorDiv(a, b) | Self::Min(a, b) => a.is_non_negative() && b.is_non_negative(),
            Self::Max(a, b) => a.is_non_negative() || b.is_non_negative(),
        }
    }

    fn complexity(&self) -> usize {
        1 + self.operands().into_iter().map(Dim::complexity).sum::<usize>()
    }

    fn operands(&self) -> Vec<&Dim> {
        match self {
            Self::Symbol(..) | Self::Named(_) => Vec::new(),
            Self::FloorDiv(a, b) | Self::Min(a, b) | Self::Max(a, b) => vec![a, b],
            Self::Broadcast(members) => members.iter().collect(),
        }
    }

    fn depth(&self) -> usize {
        let Self::Named(named) = self else {
            let atoms = self.operands().into_iter().flat_map(Dim::atoms);
            return 1 + atoms.map(Self::depth).max().unwrap_or(0);
        };
        named.depth
    }
}

impl From<Atom> for Dim {
    fn from(mut atom: Atom) -> Self {
        let depth = atom.depth();
        if depth > MAX_DEPTH || !atom.operands().into_iter().all(Self::is_valid) {
            return INVALID;
        }
        if atom.complexity() > MAX_UNNAMED {
            let digest = [0u8, 1]
                .map(|salt| BuildHasherDefault::<DefaultHasher>::new().hash_one((salt, &atom)));
            atom = Atom::Named(Named {
                digest,
                depth,
                non_negative: atom.is_non_negative(),
                atom: atom.into(),
            });
        }
        Self::sum([Some((vec![atom], 1))])
    }
}

impl PartialEq for Named {
    fn eq(&self, other: &Self) -> bool {
        self.digest == other.digest
    }
}

impl Eq for Named {}

impl PartialOrd for Named {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Ord for Named {
    fn cmp(&self, other: &Self) -> Ordering {
        self.digest.cmp(&other.digest)
    }
}

impl Hash for Named {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        self.digest.hash(hasher);
    }
}

impl fmt::Debug for Named {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Named({:x})", self.digest[0])
    }
}

impl From<i64> for Dim {
    fn from(value: i64) -> Self {
        Self(Form::Known(value))
    }
}

impl Dim {
    /// A known size. Not `From`, which would make every integer literal ambiguous.
    pub fn of(size: usize) -> Self {
        i64::try_from(size).map_or(INVALID, Self::from)
    }
}

macro_rules! operators {
    ($($trait:ident::$method:ident => $checked:ident),+) => {$(
        impl $trait<&Dim> for &Dim {
            type Output = Dim;
            fn $method(self, other: &Dim) -> Dim {
                self.$checked(other).unwrap_or(INVALID)
            }
        }
        impl $trait<&Dim> for Dim {
            type Output = Dim;
            fn $method(self, other: &Dim) -> Dim {
                (&self).$method(other)
            }
        }
        impl $trait<i64> for &Dim {
            type Output = Dim;
            fn $method(self, other: i64) -> Dim {
                self.$method(&Dim::from(other))
            }
        }
        impl $trait<i64> for Dim {
            type Output = Dim;
            fn $method(self, other: i64) -> Dim {
                (&self).$method(other)
            }
        }
    )+};
}

operators!(Add::add => plus, Sub::sub => minus, Mul::mul => times);

impl Neg for &Dim {
    type Output = Dim;

    fn neg(self) -> Dim {
        self * -1
    }
}

impl Display for Dim {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let terms = match &self.0 {
            Form::Known(value) => return write!(f, "{value}"),
            Form::Sum { terms, .. } => terms,
            Form::Invalid => return f.write_str("overflow"),
        };
        let term = |(product, coefficient): (&Vec<Atom>, &i64)| {
            let factor = (*coefficient != 1 || product.is_empty()).then(|| coefficient.to_string());
            factor
                .into_iter()
                .chain(product.iter().map(Atom::to_string))
                .collect::<Vec<_>>()
                .join("*")
        };
        f.write_str(&terms.iter().rev().map(term).collect::<Vec<_>>().join(" + "))
    }
}

impl Display for Atom {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Symbol(_, name) => f.write_str(if name.is_empty() { "?" } else { name }),
            Self::Named(_) => f.write_str("?"),
            Self::FloorDiv(a, b) => write!(f, "div({a}, {b})"),
            Self::Min(a, b) => write!(f, "min({a}, {b})"),
            Self::Max(a, b) => write!(f, "max({a}, {b})"),
            Self::Broadcast(members) => write!(f, "broadcast{}", List(&Vec::from_iter(members))),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn symbols() -> (Dim, Dim) {
        (Dim::symbol(0, "n"), Dim::symbol(1, "s"))
    }

    fn at(dim: &Dim, sizes: [i64; 2]) -> Option<i64> {
        dim.eval(&mut Bindings::new(sizes.into()))
    }

    #[test]
    fn a_size_that_is_reused_at_every_step_stays_cheap() {
        let crop = |size: Dim, _| {
            ((&size - 1).smaller(&size).larger(&0.into()) - &size.smaller(&1.into()))
                .larger(&0.into())
        };
        let [one, other] = [symbols().0, symbols().0].map(|size| (0..100).fold(size, crop));
        assert_eq!((at(&one, [205, 0]), at(&one, [7, 0])), (Some(5), Some(0)));
        assert_eq!(one, other);
        assert!(!(0..1000).fold(one, crop).is_valid());
    }

    #[test]
    fn equal_values_have_equal_forms() {
        let (n, s) = symbols();
        assert_eq!((&n + 1) * &(&n - 1), &n * &n - 1);
        assert_eq!((&n * &s * 384).floor_div(&(&s * &n * 32)), 12.into());
        assert_eq!((&s - 1).floor_div(&2.into()) + 1, s.ceil_div(2));
        assert_eq!(s.smaller(&i64::MAX.into()), s);
        let clipped = s.smaller(&512.into());
        assert_eq!(
            [s.broadcast(&clipped), clipped.broadcast(&s)],
            [Some(s.clone()), Some(s.clone())]
        );
        let common = s.broadcast(&n.smaller(&512.into())).unwrap();
        assert_eq!(common.broadcast(&s).unwrap(), common);
        assert_eq!((at(&common, [1, 9]), at(&common, [513, 513])), (Some(9), None));
    }

    #[test]
    fn overflow_and_runaway_growth_spread() {
        let (n, s) = symbols();
        assert!(!(Dim::from(i64::MAX) + 1 - 1).is_valid());
        assert!(!(&n * i64::MAX * 2).larger(&s).is_valid());
        assert!(!(0..40).fold(n + &s, |dim, _| &dim * &dim).is_valid());
    }

    #[test]
    fn simplification_keeps_the_value() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..3000 {
            let sizes = [random.i64(0..20), random.i64(0..20)];
            let (n, s) = symbols();
            let mut pool = vec![(n, sizes[0]), (s, sizes[1])];
            pool.extend([random.i64(-9..9), random.i64(1..5)].map(|value| (value.into(), value)));
            for _ in 0..5 {
                let ((a, x), (b, y)) =
                    (random.choice(&pool).unwrap().clone(), random.choice(&pool).unwrap().clone());
                let (dim, value) = match random.u8(..6) {
                    0 => (a + &b, x + y),
                    1 => (a - &b, x - y),
                    2 if (x * y).abs() < 1 << 20 => (a * &b, x * y),
                    3 if y != 0 => (a.floor_div(&b), (x as f64 / y as f64).floor() as i64),
                    4 => (a.smaller(&b), x.min(y)),
                    _ => (a.larger(&b), x.max(y)),
                };
                assert_eq!(at(&dim, sizes), Some(value), "{dim} at {sizes:?}");
                assert!(value >= 0 || !dim.is_non_negative(), "{dim} at {sizes:?}");
                pool.push((dim, value));
            }
        }
    }
}
