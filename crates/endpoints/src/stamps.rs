//! The times that the doors add to a trace. Triton's trace tools tell the protocol by their names.

use std::time::Instant;

use despina_serving::Ticket;
use despina_serving::trace::Trace;

struct Names {
    receiving: [&'static str; 2],
    sending: [&'static str; 2],
}

const HTTP: Names = Names {
    receiving: ["HTTP_RECV_START", "HTTP_RECV_END"],
    sending: ["HTTP_SEND_START", "HTTP_SEND_END"],
};
const GRPC: Names = Names {
    receiving: ["GRPC_WAITREAD_START", "GRPC_WAITREAD_END"],
    sending: ["GRPC_SEND_START", "GRPC_SEND_END"],
};

/// When a request came in, and by which door.
#[derive(Clone, Copy)]
pub(crate) struct Arrival {
    names: &'static Names,
    times: [Instant; 2],
}

impl Arrival {
    /// The head came at `start`, and the body has just ended.
    pub fn by_http(start: Instant) -> Self {
        Self { names: &HTTP, times: [start, Instant::now()] }
    }

    /// A message is first seen when it is whole, which is now.
    pub fn by_grpc() -> Self {
        Self { names: &GRPC, times: [Instant::now(); 2] }
    }

    /// None unless the request is traced.
    pub fn stamp(self, ticket: &Ticket) -> Option<Departure> {
        let trace = ticket.trace()?.clone();
        for (name, time) in self.names.receiving.into_iter().zip(self.times) {
            trace.stamp(name, time);
        }
        Some(Departure { trace, names: self.names, start: None })
    }
}

/// Times the making of a reply, from [`Self::begin`] until it is dropped.
pub(crate) struct Departure {
    trace: Trace,
    names: &'static Names,
    start: Option<Instant>,
}

impl Departure {
    pub fn begin(mut self) -> Self {
        self.start = Some(Instant::now());
        self
    }
}

impl Drop for Departure {
    fn drop(&mut self) {
        if let Some(start) = self.start {
            self.trace.stamp(self.names.sending[0], start);
            self.trace.stamp(self.names.sending[1], Instant::now());
        }
    }
}
