//! `TRTSERVER_Metrics`: a view of one server's metrics.

use std::ffi::{CString, c_char};
use std::ptr;

use despina_ffi::c_string;
use despina_serving::metrics::render;
use parking_lot::Mutex;

use crate::boundary::{Out, export};
use crate::failure::bail;
use crate::handle::{self, Handle, New, Object};
use crate::server::Server;

const PROMETHEUS: i32 = 0;

struct Metrics {
    /// Only its number, so that a view does not keep a deleted server's models in memory.
    server: usize,
    lent: Mutex<CString>,
}

impl Object for Metrics {
    const NAME: &str = "TRTSERVER_Metrics";
}

impl Metrics {
    fn gather(&self) -> Option<String> {
        let server = Handle::<Server>::find(ptr::without_provenance(self.server), "server").ok()?;
        server
            .core
            .as_ref()
            .ok()
            .filter(|_| server.has_metrics && server.check_owner().is_ok())
            .map(render)
    }
}

export! {
    fn TRTSERVER_ServerMetrics(server: Handle<Server>, metrics: New<Metrics>) {
        metrics.give(Metrics { server: server.id(), lent: Mutex::default() })
    }

    fn TRTSERVER_MetricsFormatted(
        metrics: Handle<Metrics>, format: i32, base: Out<*const c_char>, byte_size: Out<usize>,
    ) {
        if format != PROMETHEUS {
            bail!(InvalidArgument, "format is {format}, and must be TRTSERVER_METRIC_PROMETHEUS");
        }
        let mut lent = metrics.lent.lock();
        *lent = c_string(&metrics.gather().unwrap_or_default());
        base.set(lent.as_ptr())?;
        byte_size.set(lent.count_bytes())
    }

    fn TRTSERVER_MetricsDelete(metrics: Option<Handle<Metrics>>) {
        handle::delete(metrics)
    }
}
