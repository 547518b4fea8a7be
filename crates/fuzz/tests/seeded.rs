//! Each target on repeatable mutations of its seeds, and on the inputs that once found a fault.

use std::fs;
use std::path::Path;

use despina_fuzz::TARGETS;
use fastrand::Rng;

const ROUNDS: usize = 1500;

fn mutate(seed: &[u8], rng: &mut Rng) -> Vec<u8> {
    let mut bytes = seed.to_vec();
    for _ in 0..rng.usize(1..4) {
        let Some(last) = bytes.len().checked_sub(1) else { break };
        // Structure lies at a file's ends, and weights between them.
        let near = rng.usize(..=last.min(2000));
        let at = [near, last - near][rng.usize(..2)];
        let end = (at + rng.usize(1..20)).min(bytes.len());
        match rng.u8(..8) {
            0 => drop(bytes.drain(at..end)),
            1 => drop(bytes.splice(at..at, bytes[at..end].to_vec())),
            2 => bytes[at] = rng.u8(..),
            3 => bytes[at] = rng.u8(..8),
            4 => bytes[at] = seed[rng.usize(..seed.len())],
            _ => bytes[at] ^= 1 << rng.u8(..3),
        }
    }
    bytes
}

/// One test, since a panic cannot be traced to its target.
#[test]
fn no_input_is_a_fault() {
    for target in &TARGETS {
        let accepts = |input: &[u8], case: &dyn std::fmt::Debug| {
            let outcome = target.try_input(input);
            outcome.unwrap_or_else(|fault| panic!("{} {case:?}: {}", target.name, fault.message))
        };
        let (seeds, mut rng) = ((target.seeds)(), Rng::with_seed(9));
        let mut mutant = |round: usize| mutate(&seeds[round % seeds.len()], &mut rng);
        let accepted = (0..ROUNDS).filter(|&round| accepts(&mutant(round), &round)).count();
        // Otherwise the mutations reach nothing, or change nothing.
        assert!((ROUNDS / 50..ROUNDS).contains(&accepted), "{}: {accepted} accepted", target.name);

        let regressions = Path::new("regressions").join(target.name);
        for entry in regressions.read_dir().into_iter().flatten() {
            let path = entry.unwrap().path();
            accepts(&fs::read(&path).unwrap(), &path);
        }
    }
}
