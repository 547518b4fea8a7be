//! Gives one worker its commands, from its start to its end.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use bytes::Bytes;
use parking_lot::Mutex;

use super::channel::{Reader, Writer};
use super::cycles;
use super::entries::RequestEntry;
use super::interpreter::Interpreter;
use super::link::{IS_READY_LIMIT, Link};
use super::listener::Listener;
use super::messages::{Command, Report};
use super::outbox::Outbox;
use super::process::Process;
use super::source::Source;
use crate::job::{Job, Run};
use crate::{Error, Part, Response, Result, failure};

/// How long a readiness check waits for a fresh answer from the model's `is_ready`.
const PROBE_TIME: Duration = Duration::from_millis(100);
/// For the model's `finalize`.
const FINALIZE_TIME: Duration = Duration::from_secs(30);
/// After that, for its exit handlers and its threads.
const EXIT_TIME: Duration = Duration::from_secs(5);

/// Dropping it kills the process.
pub(super) struct Worker {
    pub link: Arc<Link>,
    commands: Mutex<(Writer, Reader)>,
    has_is_ready: bool,
}

/// A report, with its responses read.
type Outcome = (Report, Vec<(u64, Result<Response>)>);

impl Worker {
    /// Starts a process, and has it import the model's file.
    pub fn start(source: &Arc<Source>) -> Result<Self> {
        let interpreter = source.interpreter()?;
        let worker = Self::connect(source, &interpreter).map_err(|error| {
            let advice = match error.kind() {
                ErrorKind::NotFound => "; name one with --python or EXECUTION_ENV_PATH",
                _ => "",
            };
            failure!(Internal, "cannot start the Python {interpreter}: {error}{advice}")
        })?;
        worker.order(&Command::Load { file: &source.file, folder: &source.folder })?;
        Ok(worker)
    }

    fn connect(source: &Arc<Source>, interpreter: &Interpreter) -> io::Result<Self> {
        let title = format!("{}/{}", source.name, source.version);
        let (process, sockets) = Process::start(interpreter, &title)?;
        let commands = (Writer::new(sockets.commands.try_clone()?), Reader::new(sockets.commands));
        let outbox = Outbox::new(sockets.side.try_clone()?)?;
        let link = Arc::new(Link::new(Arc::clone(source), outbox, process));
        let listener = Listener::new(Arc::clone(&link), Reader::new(sockets.side));
        thread::Builder::new().name("despina-python".into()).spawn(|| listener.run())?;
        Ok(Self { link, commands: Mutex::new(commands), has_is_ready: false })
    }

    /// What `auto_complete_config` makes of the configuration, if the model has it. Both are JSON.
    pub fn complete(&self, config: &str) -> Result<Option<String>> {
        let report = self.order(&Command::Complete { config });
        Ok(report.map_err(|error| error.at("auto_complete_config"))?.config)
    }

    pub fn initialize(
        mut self,
        args: &BTreeMap<&'static str, String>,
        is_decoupled: bool,
    ) -> Result<Self> {
        let report = self.order(&Command::Initialize { args, is_decoupled });
        cycles::release(&self.link);
        self.has_is_ready = report.map_err(|error| error.at("initialize"))?.has_is_ready;
        if self.has_is_ready {
            // So that there is always a last answer.
            self.link.probe(IS_READY_LIMIT);
        }
        Ok(self)
    }

    pub fn is_ready(&self) -> bool {
        !self.link.has_ended() && (!self.has_is_ready || self.link.probe(PROBE_TIME))
    }

    /// Returns the jobs that the model reschedules. With `may_split`, those of a batch for which it
    /// raises an exception run again one by one.
    pub fn execute(&self, jobs: Vec<Job>, run: &Run, may_split: bool) -> Vec<Job> {
        let (first, mut payload) = (self.link.open(&jobs), Vec::new());
        let describe = |(number, job): (u64, &Job)| {
            let context = job.responder.trace().and_then(|trace| trace.context());
            (number, context, RequestEntry::describe(job, &mut payload))
        };
        let entries = (first..).zip(&jobs).map(describe).collect();
        let command = Command::Execute(entries, may_split && jobs.len() > 1);
        run.mark_inputs_ready();
        let (report, responses) = match self.exchange(&command, &payload) {
            Ok(outcome) => outcome,
            Err(cause) => {
                let error = self.give_up(&cause);
                jobs.iter().for_each(|job| job.responder.respond(Err(error.clone())));
                return Vec::new();
            }
        };
        if report.unanswered.is_empty() && report.rescheduled.is_empty() {
            run.mark_computed();
        }
        for (number, outcome) in responses {
            self.link.respond(number, Part { outcome: outcome.map(Some), is_final: true });
        }
        let mut rescheduled = Vec::new();
        for (number, job) in (first..).zip(jobs) {
            if report.rescheduled.contains(&number) {
                // Its next run has a new sender, which would not know how much was sent.
                self.link.take_wait(number).into_iter().for_each(|wait| wait());
                self.link.mark_rescheduled(number);
                rescheduled.push(job);
            } else if report.unanswered.contains(&number) {
                self.link.forget(number);
                rescheduled.extend(self.execute(vec![job], run, false));
            }
        }
        rescheduled
    }

    /// Lets the model send the responses that it owes, calls its `finalize`, and ends the process.
    pub fn finalize(&self) {
        self.link.wait_for_responses();
        if self.link.has_ended() {
            return;
        }
        let limited = self.commands.lock().1.socket().set_read_timeout(Some(FINALIZE_TIME));
        let problem = match limited.and_then(|()| self.exchange(&Command::Finalize {}, &[])) {
            Ok((report, _)) => report.error,
            Err(cause) if cause.kind() == ErrorKind::WouldBlock => {
                self.link.process.end(Duration::ZERO);
                Some(format!(
                    "it did not return within {FINALIZE_TIME:?}, so its process was killed"
                ))
            }
            Err(cause) => Some(self.give_up(&cause).message),
        };
        if let Some(problem) = problem {
            log::error!("{}: finalize: {problem}", self.link.source);
        }
        self.link.process.end(EXIT_TIME);
    }

    fn order(&self, command: &Command<'_>) -> Result<Report> {
        let (report, _) = self.exchange(command, &[]).map_err(|cause| self.give_up(&cause))?;
        match &report.error {
            Some(error) => Err(failure!(Internal, "{error}")),
            None => Ok(report),
        }
    }

    fn exchange(&self, command: &Command<'_>, payload: &[Bytes]) -> io::Result<Outcome> {
        let (writer, reader) = &mut *self.commands.lock();
        // A worker that cannot take the command may have said why. If not, the read fails too.
        let _ = writer.send(command, payload);
        let mut report: Report = reader.message()?;
        let mut responses = Vec::with_capacity(report.responses.len());
        for (job, entry) in report.responses.drain(..) {
            responses.push((job, entry.read(reader)?));
        }
        self.link.wait_for_notices(report.after);
        Ok((report, responses))
    }

    /// What the model sent before it ended is delivered first.
    fn give_up(&self, cause: &io::Error) -> Error {
        self.link.stop(cause);
        self.link.wait_for_end()
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        self.link.process.end(Duration::ZERO);
    }
}
