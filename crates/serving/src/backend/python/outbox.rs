//! The server's end of the side channel, for writing.

use std::os::unix::net::UnixStream;
use std::sync::mpsc::{self, Sender};
use std::{io, thread};

use bytes::Bytes;
use serde_json::Value;

use super::channel::Writer;
use super::messages::Event;
use crate::Result;

/// Sending never blocks, so that a busy worker holds up no model that it has called.
#[derive(Clone)]
pub(super) struct Outbox(Sender<(Event, Vec<Bytes>)>);

impl Outbox {
    pub fn new(socket: UnixStream) -> io::Result<Self> {
        let (sender, events) = mpsc::channel::<(Event, Vec<Bytes>)>();
        thread::Builder::new().name("despina-python".into()).spawn(move || {
            let mut writer = Writer::new(socket);
            events.iter().try_for_each(|(event, payload)| writer.send(&event, &payload))
        })?;
        Ok(Self(sender))
    }

    /// To a worker that has ended, nothing is sent.
    pub fn send(&self, event: Event, payload: Vec<Bytes>) {
        let _ = self.0.send((event, payload));
    }

    pub fn answer(&self, question: u64, outcome: Result<impl Into<Value>>) {
        let event = match outcome {
            Ok(value) => Event::Answer(question, value.into(), None),
            Err(error) => Event::Answer(question, Value::Null, Some(error.message)),
        };
        self.send(event, Vec::new());
    }
}
