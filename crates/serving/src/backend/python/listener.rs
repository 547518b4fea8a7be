//! Does what a worker asks for on its side channel.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::{io, thread};

use bytes::Bytes;

use super::calls::{Calls, Target};
use super::channel::Reader;
use super::link::Link;
use super::messages::{Call, Level, Notice, Question};
use super::meters::{self, Meters};
use super::source::Source;
use crate::repository::Repository;
use crate::{LoadOptions, Part, Quoted, Result, failure, require};

pub(super) struct Listener {
    link: Arc<Link>,
    channel: Reader,
    calls: Calls,
    meters: Meters,
}

impl Listener {
    pub fn new(link: Arc<Link>, channel: Reader) -> Self {
        let calls = Calls::new(Arc::clone(&link));
        Self { link, channel, calls, meters: Meters::default() }
    }

    /// Returns when the worker has ended.
    pub fn run(mut self) {
        let cause = loop {
            match self.channel.message().and_then(|notice| self.take(notice)) {
                Ok(()) => self.link.count_notice(),
                Err(error) => break error,
            }
        };
        drop(self.calls);
        self.link.close(&cause);
    }

    fn take(&mut self, notice: Notice) -> io::Result<()> {
        match notice {
            Notice::Respond(job, entry, is_final) => {
                let response = entry.map(|entry| entry.read(&mut self.channel)).transpose()?;
                self.link.respond(job, Part { outcome: response.transpose(), is_final });
            }
            Notice::Forget(job) => self.link.forget(job),
            Notice::Infer(call) => self.call(call)?,
            Notice::Cancel(call) => self.calls.cancel(call),
            Notice::Ask(number, question) => self.answer(number, question)?,
            Notice::Log(level, text) => {
                let level = match level {
                    Level::Info => log::Level::Info,
                    Level::Warning => log::Level::Warn,
                    Level::Error => log::Level::Error,
                    Level::Verbose => log::Level::Debug,
                };
                log::log!(level, "{}: {text}", self.link.source);
            }
            Notice::Ready(is_ready) => self.link.take_readiness(is_ready),
            Notice::Measure(family, series, how, value) => {
                let found = self.meters.series(family, series);
                if let (Ok(series), Ok(value)) = (found, meters::number(&value)) {
                    series.change(how, value);
                }
            }
            Notice::DropFamily(family) => self.meters.release(family),
        }
        Ok(())
    }

    fn call(&mut self, call: Call) -> io::Result<()> {
        let Call { call, model, version, parent, request, is_stream, holds_instance } = call;
        let request = request.read(&mut self.channel)?;
        let parent = parent.and_then(|job| self.link.responder(job)?.trace().cloned());
        let target =
            Target { model, version: version.unwrap_or(-1), parent, is_stream, holds_instance };
        self.calls.start(call, &target, request);
        Ok(())
    }

    fn answer(&mut self, number: u64, question: Question) -> io::Result<()> {
        let Link { outbox, source, .. } = &*self.link;
        match question {
            Question::IsCancelled(job) => {
                let responder = self.link.responder(job);
                outbox.answer(number, Ok(responder.is_some_and(|each| each.is_cancelled())));
            }
            Question::Room(job) => match self.link.take_wait(job) {
                Some(wait) => self.answer_later(number, |_| {
                    wait();
                    Ok(())
                }),
                None => outbox.answer(number, Ok(())),
            },
            Question::Load(name, config, sizes) => {
                let read = |(path, size): (String, usize)| -> io::Result<(String, Bytes)> {
                    let path = path.strip_prefix("file:").unwrap_or(&path).to_owned();
                    Ok((path, self.channel.data(size)?))
                };
                let files = sizes.into_iter().map(read).collect::<io::Result<_>>()?;
                let options = LoadOptions { config: Some(config), files };
                self.answer_later(number, move |source| {
                    repository_for(source, &name)?.load(&name, &options)
                });
            }
            Question::Unload(name, dependents) => self.answer_later(number, move |source| {
                repository_for(source, &name)?.unload(&name, dependents)
            }),
            Question::IsReady(name, version) => self.answer_later(number, move |source| {
                let model = source.peers.model(&name, version.unwrap_or(-1));
                Ok(model.is_ok_and(|model| model.check_health().is_ok()))
            }),
            Question::Family(family, name, help, kind) => {
                let made = source.context.custom_metrics.family(&name, &help, kind);
                outbox.answer(number, made.map(|made| self.meters.hold(family, made)));
            }
            Question::Series(family, labels, bounds) => {
                outbox.answer(number, self.meters.add(family, labels, bounds.as_deref()));
            }
            Question::Value(family, series) => {
                let series = self.meters.series(family, series);
                outbox.answer(number, series.map(|series| series.value().to_string()));
            }
        }
        Ok(())
    }

    /// On a thread of its own, as the work may be slow, or may need this worker.
    fn answer_later<T: Into<serde_json::Value>>(
        &self,
        number: u64,
        work: impl FnOnce(&Source) -> Result<T> + Send + 'static,
    ) {
        let (outbox, source) = (self.link.outbox.clone(), Arc::clone(&self.link.source));
        let started = thread::Builder::new().spawn(move || outbox.answer(number, work(&source)));
        if let Err(error) = started {
            let refusal = failure!(Internal, "cannot start a thread: {error}");
            self.link.outbox.answer(number, Err::<(), _>(refusal));
        }
    }
}

/// A change to the model itself would wait for its load, which waits for the change.
fn repository_for(source: &Source, name: &str) -> Result<Arc<Repository>> {
    require!(
        name != source.name || !source.is_loading.load(Ordering::Relaxed),
        "model {} cannot load or unload itself while it is loading",
        Quoted(name)
    );
    source.peers.repository()
}
