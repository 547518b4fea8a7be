//! The series that describe the server as a whole.

use std::sync::atomic::{AtomicU64, Ordering};

use despina::budget;

use super::exposition::{Exposition, Labels};
use crate::Server;

/// Why a door turns a caller away unheard.
#[derive(Clone, Copy)]
pub enum Denial {
    Key,
    Restriction,
    Connections,
}

/// In the order of [`Denial`].
const REASONS: [&str; 3] = ["key", "restriction", "connections"];

#[derive(Default)]
pub(crate) struct Denials([AtomicU64; REASONS.len()]);

impl Denials {
    pub fn count(&self, reason: Denial) {
        self.0[reason as usize].fetch_add(1, Ordering::Relaxed);
    }
}

pub(super) fn write(page: &mut Exposition, server: &Server) {
    let none = Labels::default();
    let identity = none.with("id", &server.settings().id).with("release", despina::VERSION);
    page.family("despina_info", "gauge", "Always 1").add(&identity, 1);
    let mut gauge = |name, help, value: u64| page.family(name, "gauge", help).add(&none, value);
    gauge("despina_ready", "1 if the server is ready", server.is_ready().into());
    gauge("despina_uptime_seconds", "Since the start", server.uptime().as_secs());
    gauge(
        "despina_repository_poll_failed",
        "1 if the last poll could not read the repositories",
        server.repository().has_poll_failed.load(Ordering::Relaxed).into(),
    );
    if let Some(limit) = budget::limit() {
        gauge("despina_memory_budget_bytes", "For weights, runs and requests", limit as u64);
        gauge("despina_memory_held_bytes", "The part that is in use", budget::held() as u64);
        let help = "Requests, runs and loads for which the budget had no room";
        page.family("despina_memory_refusals", "counter", help).add(&none, budget::refusals());
    }

    let mut family = page.family("despina_denials", "counter", "Callers turned away unheard");
    for (reason, count) in REASONS.iter().zip(&server.context().denials.0) {
        family.add(&none.with("reason", reason), count.load(Ordering::Relaxed));
    }
    let mut family = page.family("despina_model_load_failed", "gauge", "1 if its last load failed");
    for (model, has_failed) in server.repository().last_loads() {
        family.add(&none.with("model", model), u8::from(has_failed));
    }
}
