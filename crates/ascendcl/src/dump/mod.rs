//! The dump that `aclInit`'s file asks for, and the cycles from `aclmdlInitDump` to
//! `aclmdlFinalizeDump`.
//!
//! Each starts its [`Dump`] when the first work needs it. New settings or another callback end that
//! one, and the next work starts another.

mod callback;
mod settings;

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use despina::{Dump, ErrorKind};
use despina_device::{Stop, Stream};
use parking_lot::Mutex;
use serde_json::Value;

use crate::boundary::{Text, Void, export};
use crate::failure::{Code, Failure, Result, all_of, failure, require};
use crate::lifecycle::{expect_running, read_config};
use crate::log;
use callback::Receiver;
pub use callback::expect_outside;
pub use settings::Settings;

static STATE: Mutex<State> =
    Mutex::new(State { receiver: None, standing: None, cycle: None, cycles: 0 });
/// Whether there is a standing dump or a cycle, so that other launches take no lock.
static IS_ON: AtomicBool = AtomicBool::new(false);

struct State {
    receiver: Option<Receiver>,
    /// From `aclInit`.
    standing: Option<Order>,
    cycle: Option<Order>,
    /// How many have begun.
    cycles: u64,
}

/// A wish for a dump.
#[derive(Default)]
struct Order {
    settings: Option<Settings>,
    running: Option<Running>,
    /// Those of the dumps that it has had.
    failures: Vec<Failure>,
}

struct Running {
    dump: Arc<Dump>,
    /// Where each stream's last work for it ends.
    queued: HashMap<u32, (Stream, u64)>,
}

/// What is to be dumped.
#[derive(Clone, Copy)]
pub enum Work {
    /// With the cycle in which it was loaded.
    Model(Option<u64>),
    SingleOperator,
}

/// The dumps that want one launch.
#[derive(Clone, Default)]
pub struct Dumps(pub Vec<Arc<Dump>>);

impl Dumps {
    /// It allocates nothing while there are none.
    pub fn of(work: Work) -> Self {
        if !IS_ON.load(SeqCst) {
            return Self::default();
        }
        let State { receiver, standing, cycle, cycles } = &mut *STATE.lock();
        let is_in_time = !matches!(work, Work::Model(loaded) if loaded != Some(*cycles));
        let orders = standing.iter_mut().chain(cycle.iter_mut().filter(|_| is_in_time));
        Self(orders.filter_map(|order| order.dump_for(work, *receiver)).collect())
    }

    /// Makes their ends wait for what has just been launched on `stream`.
    pub fn await_launch(&self, stream: &Stream) {
        if self.0.is_empty() {
            return;
        }
        let end = stream.end();
        for running in STATE.lock().orders().filter_map(|order| order.running.as_mut()) {
            if self.0.iter().any(|dump| Arc::ptr_eq(dump, &running.dump)) {
                running.queued.insert(stream.id(), (stream.clone(), end));
            }
        }
    }
}

/// The cycle that would dump a model that is loaded now, and whether any dump may need its source.
pub fn for_new_model() -> (Option<u64>, bool) {
    let state = STATE.lock();
    let cycle = state.cycle.is_some().then_some(state.cycles);
    (cycle, cycle.is_some() || state.has_full_standing())
}

impl State {
    fn orders(&mut self) -> impl Iterator<Item = &mut Order> {
        self.standing.iter_mut().chain(&mut self.cycle)
    }

    fn has_full_standing(&self) -> bool {
        self.standing.iter().flat_map(|order| &order.settings).any(Settings::is_full)
    }

    fn cycle(&mut self) -> Result<&mut Order> {
        self.cycle
            .as_mut()
            .ok_or_else(|| failure!(DumpNotRun, "aclmdlInitDump has not been called"))
    }

    fn expect_path(&self, settings: &Settings) -> Result {
        let can_do_without = self.receiver.is_some() || !settings.is_full();
        require!(
            settings.path.is_some() || can_do_without,
            InvalidDumpConfig,
            "dump_path: it is missing"
        );
        Ok(())
    }

    fn publish(&self) {
        IS_ON.store(self.standing.is_some() || self.cycle.is_some(), SeqCst);
    }
}

impl Order {
    fn dump_for(&mut self, work: Work, receiver: Option<Receiver>) -> Option<Arc<Dump>> {
        let everything = receiver.map(|_| Settings::default());
        let settings = self.settings.as_ref().or(everything.as_ref())?;
        let is_wanted =
            if let Work::Model(_) = work { settings.models } else { settings.single_operators };
        if is_wanted && self.running.is_none() {
            match start(settings, receiver) {
                Ok(dump) => {
                    self.running = Some(Running { dump: dump.into(), queued: HashMap::new() })
                }
                Err(error) => self.failures.extend(self.failures.is_empty().then(|| error.into())),
            }
        }
        self.running.as_ref().filter(|_| is_wanted).map(|running| running.dump.clone())
    }

    fn end(self) -> Result {
        let last = self.running.map(Running::end);
        all_of(self.failures.into_iter().map(Err).chain(last))
    }
}

fn start(settings: &Settings, receiver: Option<Receiver>) -> despina::Result<Dump> {
    let Settings { path, config, .. } = settings.clone();
    let usual = || {
        let work = std::env::var_os("ASCEND_WORK_PATH").unwrap_or_default();
        PathBuf::from(work).join("extra-info/data-dump")
    };
    match receiver {
        Some(receiver) => Dump::to_outlet(receiver, &path.unwrap_or(".".into()), config),
        None => Dump::to_folder(path.unwrap_or_else(usual), config),
    }
}

impl Running {
    fn end(self) -> Result {
        let waits = self.queued.values().map(|(stream, end)| match stream.wait(*end, None) {
            Ok(()) | Err(Stop::Failed(_)) => Ok(()),
            Err(stop) => {
                Err(failure!(InvalidParam, "work that is still queued is not dumped: {stop}"))
            }
        });
        let waits = Vec::from_iter(waits);
        let finished = match self.dump.finish() {
            Ok(summary) => {
                summary.warnings.iter().for_each(log::always);
                Ok(())
            }
            Err(error) if error.kind() == ErrorKind::Io => {
                Err(Failure { code: Code::WriteFile, ..error.into() })
            }
            Err(error) => Err(error.into()),
        };
        all_of(waits.into_iter().chain([finished]))
    }
}

/// Ends the dumps that are running, after a change that they cannot follow. The program's callback
/// may call us meanwhile, so the lock is not held.
fn restart(change: impl FnOnce(&mut State) -> Result, includes_standing: bool) -> Result {
    expect_outside()?;
    let running = {
        let mut state = STATE.lock();
        change(&mut state)?;
        let standing = state
            .standing
            .as_mut()
            .filter(|_| includes_standing)
            .and_then(|order| order.running.take());
        [standing, state.cycle.as_mut().and_then(|order| order.running.take())]
    };
    let failures = running.map(|running| running?.end().err());
    let State { standing, cycle, .. } = &mut *STATE.lock();
    for (order, failure) in [standing, cycle].into_iter().zip(failures) {
        order.iter_mut().for_each(|order| order.failures.extend(failure.clone()));
    }
    Ok(())
}

fn set_receiver(receiver: Option<Receiver>) -> Result {
    let change = |state: &mut State| {
        state.receiver = receiver;
        Ok(())
    };
    restart(change, true)
}

/// What `aclInit`'s file asks for, if anything.
pub fn standing_settings(config: &Value) -> Result<Option<Settings>> {
    let section = config
        .get("dump")
        .filter(|section| section.as_object().is_none_or(|keys| !keys.is_empty()));
    let settings =
        section.map(Settings::read).transpose()?.filter(|settings| !settings.is_template);
    settings.iter().try_for_each(|settings| STATE.lock().expect_path(settings))?;
    Ok(settings)
}

pub fn begin_standing(settings: Settings) {
    let mut state = STATE.lock();
    state.standing = Some(Order { settings: Some(settings), ..Order::default() });
    state.publish();
}

/// For `aclFinalize`.
pub fn end_all() -> Result {
    let orders = {
        let mut state = STATE.lock();
        let orders = [state.standing.take(), state.cycle.take()];
        state.publish();
        orders
    };
    all_of(orders.into_iter().flatten().map(Order::end))
}

export! {
    fn aclmdlInitDump() {
        expect_running()?;
        let loaded = crate::model::count();
        let mut state = STATE.lock();
        require!(!state.has_full_standing(), DumpAlreadyRun, "the file that aclInit was given has configured a dump");
        require!(state.cycle.is_none(), DumpAlreadyRun, "it has been called before, with no aclmdlFinalizeDump since");
        (state.cycle, state.cycles) = (Some(Order::default()), state.cycles + 1);
        state.publish();
        if loaded > 0 {
            log::warning(format_args!("aclmdlInitDump: the {loaded} models that are loaded already will not be dumped"));
        }
        Ok(())
    }

    fn aclmdlSetDump(dumpCfgPath: Text) {
        expect_running()?;
        STATE.lock().cycle()?;
        let path = dumpCfgPath.path();
        let config = read_config(path)?;
        let section = config.get("dump").ok_or_else(|| failure!(InvalidDumpConfig, "{path:?} has no key \"dump\""))?;
        let change = |state: &mut State| {
            let settings = Settings::read(section)?;
            state.expect_path(&settings)?;
            state.cycle()?.settings = Some(settings);
            Ok(())
        };
        restart(change, false).map_err(|failure| failure.in_file(path))
    }

    fn aclmdlFinalizeDump() {
        expect_running()?;
        expect_outside()?;
        let (order, has_receiver) = {
            let mut state = STATE.lock();
            state.cycle()?;
            let order = state.cycle.take().expect("checked above");
            state.publish();
            (order, state.receiver.is_some())
        };
        if order.settings.is_none() && !has_receiver {
            log::warning("aclmdlFinalizeDump: with no aclmdlSetDump and no callback, nothing is dumped");
        }
        order.end()
    }

    fn acldumpRegCallback(messageCallback: Receiver, flag: i32) {
        require!(flag == 0, InvalidParam, "flag is {flag}, and must be 0");
        set_receiver(Some(messageCallback))
    }

    /// What the callback is owed reaches it first.
    fn acldumpUnregCallback() -> Void {
        if STATE.lock().receiver.is_some() {
            set_receiver(None)?;
        }
        Ok(Void)
    }
}
