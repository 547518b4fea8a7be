use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use despina::{Check, Outcome, RunOptions, Symptom, core_records};
use despina_kernels::cores::{self, Confinement};
use despina_kernels::{Tile, TileHook};

use super::*;

/// Adds what it returns to the first sum of each tile.
struct Fault<F>(F);

impl<F: Fn() -> f32 + Sync> TileHook for Fault<F> {
    fn tile(&self, mut tile: Tile<'_>) {
        let row = tile.rows.start;
        tile.row(row)[0] += self.0();
    }
}

fn run_with(session: &Session, case: &Case, fault: impl Fn() -> f32 + Sync) -> Result<Tensor> {
    Ok(session.run_with(&case.feed(), RunOptions::new().tile_hook(&Fault(fault)))?.remove(0))
}

#[test]
fn a_passing_fault_is_computed_again() {
    for (model, level, size, symptom) in [
        ("encoder", Check::Verify, 0.01, Symptom::Checksum),
        ("convnet", Check::Verify, 0.01, Symptom::Checksum),
        ("encoder", Check::Watch, f32::NAN, Symptom::Range),
        ("convnet", Check::Watch, 1e15, Symptom::Range),
    ] {
        // With one thread a core would get the blame, and the next test counts its strikes.
        let (case, session) =
            (Case::of(model), open(model, &Options::new().check(level).threads(2)));
        let (right, tiles) = (case.run(&session), AtomicU32::new(0));
        case.check(&right);
        let once = || if tiles.fetch_add(1, Relaxed) == 0 { size } else { 0.0 };
        assert_eq!(run_with(&session, &case, once).unwrap().bytes(), right.bytes());
        let [incident] = &session.take_incidents()[..] else { panic!("{model} {level}") };
        assert_eq!((incident.symptom, incident.outcome), (symptom, Outcome::Recomputed));
        assert!(!incident.operator.is_empty() && !incident.name.is_empty());
    }
}

#[test]
fn a_fault_on_every_core_fails_the_run_until_it_is_gone() {
    let case = Case::of("encoder");
    let (session, tiles) =
        (open("encoder", &Options::new().check(Check::Verify)), AtomicU32::new(1));
    let result = run_with(&session, &case, || tiles.fetch_add(1, Relaxed) as f32);
    assert_refused(result, ErrorKind::Corrupted, "no recomputation was sound");
    assert!(session.is_failing());
    assert_eq!(session.take_incidents()[0].outcome, Outcome::Failed);
    case.check(&case.run(&session));
    assert!(!session.is_failing());
}

/// With one core there is no other to turn to, and nothing to test.
#[test]
fn a_core_that_keeps_failing_is_retired() {
    let [_, .., bad] = cores::usable()[..] else { return };
    let case = Case::of("convnet");
    let session = open("convnet", &Options::new().check(Check::Verify).threads(1));
    let run_from_the_bad_core = || {
        drop(Confinement::pin(Some(bad)));
        let fault = || if cores::current() == Some(bad) { 1.0 } else { 0.0 };
        case.check(&run_with(&session, &case, fault).unwrap());
        session.take_incidents()
    };
    // The system may move the thread, and then nobody is to blame.
    let incidents = (0..1000).flat_map(|_| run_from_the_bad_core());
    let blamed = Vec::from_iter(incidents.filter(|incident| incident.core.is_some()).take(3));
    let blamed = Vec::from_iter(blamed.iter().map(|one| (one.core, one.has_retired_core)));
    assert_eq!(blamed, [(Some(bad), false), (Some(bad), false), (Some(bad), true)]);
    let [record] = core_records()[..] else { panic!("{:?}", core_records()) };
    assert_eq!((record.core, record.strikes, record.is_retired), (bad, 3, true));
    assert!((0..20).flat_map(|_| run_from_the_bad_core()).next().is_none());
}
