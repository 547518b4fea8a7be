//! `TRTSERVER_Server`: its life cycle, its health, and the control of its models.

use std::ffi::{CString, c_char};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;
use std::{process, thread};

use despina_ffi::c_string;
use despina_serving::{Code, Control, Error, LoadOptions, Quoted, failure, logging};
use parking_lot::Mutex;

use crate::boundary::{Out, export, is_in_callback};
use crate::failure::{Result, bail};
use crate::handle::{self, Handle, New, Object};
use crate::inference::Pending;
use crate::server_options::{Choices, ServerOptions};
use crate::shared_memory::Registry;
use crate::status::Calls;

pub type Core = despina_serving::Server;

pub struct Server {
    pub id: CString,
    /// With exit-on-error off, a server exists even if it could not start.
    pub core: Result<Core>,
    pub has_metrics: bool,
    pub calls: Calls,
    pub pending: Pending,
    pub shared_memory: Arc<Registry>,
    exit_timeout: Duration,
    /// The process that has its threads.
    owner: u32,
    is_stopped: AtomicBool,
    /// Locked for as long as the drain takes.
    has_drained: Mutex<bool>,
}

impl Object for Server {
    const NAME: &str = "TRTSERVER_Server";
}

impl Server {
    fn start(Choices { settings, exit_timeout, has_metrics }: Choices) -> Result<Self> {
        logging::install();
        log::debug!("starting the server {}", Quoted(&settings.id));
        let (id, exit_on_error) = (c_string(&settings.id), settings.exit_on_error);
        let core = match Core::start(settings) {
            Ok(core) => Ok(core),
            Err(error) if exit_on_error => return Err(error.into()),
            Err(error) => {
                log::error!("{error}");
                Err(failure!(Unavailable, "the server did not start: {error}").into())
            }
        };
        Ok(Self {
            id,
            core,
            has_metrics,
            calls: Calls::default(),
            pending: Pending::default(),
            shared_memory: Arc::default(),
            exit_timeout,
            owner: process::id(),
            is_stopped: AtomicBool::new(false),
            has_drained: Mutex::new(false),
        })
    }

    /// A forked child would wait for good, for threads that it does not have.
    pub fn check_owner(&self) -> Result {
        if process::id() != self.owner {
            bail!(Unavailable, "the server was made before a fork; make another in this process");
        }
        Ok(())
    }

    pub fn check_not_stopped(&self) -> Result {
        self.check_owner()?;
        if self.is_stopped.load(Ordering::SeqCst) {
            bail!(Unavailable, "the server was stopped");
        }
        Ok(())
    }

    /// The core, if it has started and has not been stopped.
    pub fn running(&self) -> Result<&Core> {
        self.check_not_stopped()?;
        self.core.as_ref().map_err(Clone::clone)
    }

    /// The core, if it is in the mode that C calls `TRTSERVER_MODEL_CONTROL_<name>`.
    fn in_mode(&self, mode: Control, name: &str) -> Result<&Core> {
        let core = self.running()?;
        if core.settings().control != mode {
            bail!(Unavailable, "this call needs the mode TRTSERVER_MODEL_CONTROL_{name}");
        }
        Ok(core)
    }

    fn answer_probe(&self, answer: &Out<bool>, probe: fn(&Core) -> bool) -> Result {
        let _counted = self.calls.health.count();
        answer.set(self.running().is_ok_and(probe))?;
        self.check_not_stopped()
    }

    /// Only the first call has anything to do or to report, but any other waits for it.
    fn drain(&self, core: &Core) -> Result {
        let mut has_drained = self.has_drained.lock();
        if std::mem::replace(&mut has_drained, true) {
            return Ok(());
        }
        // No further request is let in, so an open sequence could never be ended.
        core.stop_without_sequences(self.exit_timeout).map_err(|error| {
            self.pending.cancel_all();
            error.at("the exit timeout expired").into()
        })
    }
}

fn stop(server: Handle<Server>) -> Result {
    server.check_owner()?;
    let Ok(core) = &server.core else { return Ok(()) };
    let was_stopped = server.is_stopped.swap(true, Ordering::SeqCst);
    if !is_in_callback() {
        return server.drain(core);
    }
    if was_stopped {
        return Ok(());
    }
    let drain = move || {
        if let Ok(core) = &server.core
            && let Err(failure) = server.drain(core)
        {
            log::error!("{failure}");
        }
    };
    let spawned = thread::Builder::new().name("despina-stop".into()).spawn(drain);
    Ok(spawned.map(drop).map_err(|error| failure!(Internal, "cannot start a thread: {error}"))?)
}

export! {
    fn TRTSERVER_ServerNew(server: New<Server>, options: Handle<ServerOptions>) {
        server.give(Server::start(options.choices())?)
    }

    fn TRTSERVER_ServerStop(server: Option<Handle<Server>>) {
        server.map_or(Ok(()), stop)
    }

    fn TRTSERVER_ServerDelete(server: Option<Handle<Server>>) {
        server.clone().map_or(Ok(()), stop)?;
        handle::delete(server)
    }

    fn TRTSERVER_ServerId(server: Handle<Server>, id: Out<*const c_char>) {
        id.set(server.id.as_ptr())
    }

    fn TRTSERVER_ServerIsLive(server: Handle<Server>, live: Out<bool>) {
        server.answer_probe(&live, |_| true)
    }

    fn TRTSERVER_ServerIsReady(server: Handle<Server>, ready: Out<bool>) {
        server.answer_probe(&ready, Core::is_ready)
    }

    fn TRTSERVER_ServerPollModelRepository(server: Handle<Server>) {
        server.check_owner()?;
        let polled = server.in_mode(Control::Poll, "POLL").and_then(|core| Ok(core.poll()?));
        // A program's timer may go on firing while the server stops.
        if server.running().is_ok() { polled } else { Ok(()) }
    }

    fn TRTSERVER_ServerLoadModel(server: Handle<Server>, model_name: String) {
        let _counted = server.calls.model_control.count();
        let core = server.in_mode(Control::Explicit, "EXPLICIT")?;
        core.load(&model_name, &LoadOptions::default()).map_err(|error| {
            let code = if core.is_stopping() { Code::Unavailable } else { Code::Internal };
            Error { code, ..error }.into()
        })
    }

    fn TRTSERVER_ServerUnloadModel(server: Handle<Server>, model_name: String) {
        let _counted = server.calls.model_control.count();
        Ok(server.in_mode(Control::Explicit, "EXPLICIT")?.unload(&model_name, false)?)
    }
}
