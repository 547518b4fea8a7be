//! Answers SIGTERM and SIGINT until the listeners do. The first process of a container would
//! otherwise ignore them, and any other would leave its back ends unfinished.

use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;
use std::{process, thread};

use anyhow::Result;
use despina_serving::{Server, Settings};
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::iterator::{Handle, Signals};

/// How long the loads under way may go on after a signal. No client is waiting for them.
const GRACE: Duration = Duration::from_secs(2);

pub struct Startup {
    server: Arc<OnceLock<Weak<Server>>>,
    signals: Handle,
}

impl Startup {
    pub fn watch_signals() -> Result<Self> {
        let mut signals = Signals::new([SIGTERM, SIGINT])?;
        let startup = Self { server: Arc::default(), signals: signals.handle() };
        let server = Arc::clone(&startup.server);
        thread::Builder::new().name("despina-startup".into()).spawn(move || {
            if signals.forever().next().is_some() {
                log::info!("stopping before the start is complete");
                server.get().inspect(|server| abandon(server));
                process::exit(0);
            }
        })?;
        Ok(startup)
    }

    /// The server with its models loaded, unless a signal came first.
    pub fn load(&self, settings: Settings) -> Result<Option<Arc<Server>>> {
        let server = Arc::new(Server::new(settings)?);
        self.server.get_or_init(|| Arc::downgrade(&server));
        let loaded = server.load_startup_models();
        let was_signalled = server.is_stopping();
        if was_signalled || loaded.is_err() {
            server.stop(GRACE)?;
        }
        Ok(if was_signalled { None } else { loaded.map(|()| Some(server))? })
    }

    /// Leaves the signals to the listeners.
    pub fn finish(self) {
        self.signals.close();
    }
}

/// If the loads end in time, the main thread ends the process before this returns.
fn abandon(server: &Weak<Server>) {
    server.upgrade().inspect(|server| server.begin_stopping());
    thread::sleep(GRACE);
    server.upgrade().inspect(|server| drop(server.stop(GRACE)));
}
