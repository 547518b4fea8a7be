//! The series that describe the machine, and the process's share of it.

use std::time::{Duration, Instant};

use parking_lot::Mutex;
use sysinfo::{MINIMUM_CPU_UPDATE_INTERVAL, Pid, ProcessRefreshKind, ProcessesToUpdate, System};

use super::Settings;
use super::exposition::{Exposition, Labels};

/// It is read when the metrics are, so an idle server does no work for it.
pub(crate) struct Host {
    /// With the time of the reading.
    system: Option<Mutex<(System, Instant)>>,
    interval: Duration,
}

impl Host {
    pub fn new(settings: &Settings) -> Self {
        let first_reading = || {
            let mut system = System::new();
            let time = refresh(&mut system);
            Mutex::new((system, time))
        };
        let interval = settings.interval.max(MINIMUM_CPU_UPDATE_INTERVAL);
        Self { system: settings.cpu.then(first_reading), interval }
    }

    pub(super) fn write(&self, page: &mut Exposition) {
        let mut gauge = |name, help, value: f64| {
            page.family(name, "gauge", help).add(&Labels::default(), value);
        };
        // Pinning serves copies to a GPU, so there is no such pool.
        gauge("nv_pinned_memory_pool_total_bytes", "Size of the pinned memory pool", 0.0);
        gauge("nv_pinned_memory_pool_used_bytes", "Pinned memory in use", 0.0);
        let Some(system) = &self.system else { return };
        let (system, time) = &mut *system.lock();
        if time.elapsed() >= self.interval {
            *time = refresh(system);
        }
        let busy = f64::from(system.global_cpu_usage()) / 100.0;
        gauge("nv_cpu_utilization", "The busy share of the machine's CPUs, from 0 to 1", busy);
        gauge("nv_cpu_memory_total_bytes", "The machine's memory", system.total_memory() as f64);
        gauge("nv_cpu_memory_used_bytes", "The part that is in use", system.used_memory() as f64);
        if let Some(own) = system.process(own_id()) {
            gauge("process_resident_memory_bytes", "The server's own memory", own.memory() as f64);
            let seconds = own.accumulated_cpu_time() as f64 / 1000.0;
            page.family("process_cpu_seconds_total", "counter", "The server's own CPU time")
                .add(&Labels::default(), seconds);
        }
    }
}

fn own_id() -> Pid {
    Pid::from_u32(std::process::id())
}

fn refresh(system: &mut System) -> Instant {
    system.refresh_cpu_usage();
    system.refresh_memory();
    let kinds = ProcessRefreshKind::nothing().without_tasks().with_memory().with_cpu();
    system.refresh_processes_specifics(ProcessesToUpdate::Some(&[own_id()]), false, kinds);
    Instant::now()
}
