//! A worker's process, with the processes that the model starts from it.

use std::io;
use std::net::Shutdown;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Child, Stdio};
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use parking_lot::{Condvar, Mutex};
use rustix::io::retry_on_intr;
use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, kill_process_group, waitid};
use sendfd::SendWithFd;

use super::interpreter::Interpreter;
use super::program::Program;

/// Dropping it kills the process and its group.
pub(super) struct Process(Arc<Shared>);

struct Shared {
    id: Pid,
    /// How it ended. Until this is set the process is not reaped, so its id is nobody else's.
    ending: Mutex<Option<String>>,
    ended: Condvar,
}

/// The server's ends. They have no names, so nothing else can reach them or collide with them.
pub(super) struct Sockets {
    pub commands: UnixStream,
    pub side: UnixStream,
}

impl Process {
    /// `title` is for `ps`.
    pub fn start(interpreter: &Interpreter, title: &str) -> io::Result<(Self, Sockets)> {
        let program = Program::shared().map_err(|error| {
            io::Error::other(format!("cannot write the worker's files (see TMPDIR): {error}"))
        })?;
        // The worker has the kernel kill it when this closes, however the server ends.
        let (lifeline, their_lifeline) = UnixStream::pair()?;
        let (commands, their_commands) = UnixStream::pair()?;
        let (side, their_side) = UnixStream::pair()?;
        lifeline.send_with_fd(b"\n", &[their_commands.as_raw_fd(), their_side.as_raw_fd()])?;
        let watched = [commands.try_clone()?, side.try_clone()?];

        let child = (interpreter.command())
            .arg("-u")
            .arg(program.script())
            .arg(title)
            .stdin(OwnedFd::from(their_lifeline))
            .stdout(Stdio::from(io::stderr()))
            .process_group(0)
            .spawn()?;
        let id = Pid::from_child(&child);
        let process = Self(Arc::new(Shared { id, ending: <_>::default(), ended: Condvar::new() }));
        let shared = Arc::clone(&process.0);
        thread::Builder::new().name("despina-python".into()).spawn(move || {
            shared.reap(child, program);
            // A process that has left the group may still hold the other ends.
            watched.iter().for_each(|socket| drop(socket.shutdown(Shutdown::Both)));
            drop(lifeline);
        })?;
        Ok((process, Sockets { commands, side }))
    }

    /// Gives it `patience` to end by itself, and then kills it. Returns how it ended.
    pub fn end(&self, patience: Duration) -> String {
        let mut ending = self.0.ending.lock();
        self.0.ended.wait_while_for(&mut ending, |ending| ending.is_none(), patience);
        if ending.is_none() {
            self.0.kill();
        }
        self.0.ended.wait_while(&mut ending, |ending| ending.is_none());
        ending.clone().unwrap_or_default()
    }
}

impl Shared {
    fn reap(&self, mut child: Child, program: Arc<Program>) {
        let options = WaitIdOptions::EXITED | WaitIdOptions::NOWAIT;
        let _ = retry_on_intr(|| waitid(WaitId::Pid(self.id), options));
        // Before the end is announced, as the server may exit at once.
        drop(program);
        let mut ending = self.ending.lock();
        self.kill();
        // The wait fails in a host program that reaps every child itself.
        *ending = Some(child.wait().map_or("status unknown".into(), |status| status.to_string()));
        self.ended.notify_all();
    }

    fn kill(&self) {
        let _ = kill_process_group(self.id, Signal::KILL);
        // In case the model has moved it to another group.
        let _ = rustix::process::kill_process(self.id, Signal::KILL);
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.end(Duration::ZERO);
    }
}
