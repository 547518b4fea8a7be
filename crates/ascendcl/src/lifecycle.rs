//! `aclInit` and `aclFinalize`.

use std::ffi::c_char;
use std::io;
use std::path::Path;
use std::process;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use despina::doors::read_at_most;
use serde_json::{Map, Value};

use crate::boundary::{Out, Text, c_string, export};
use crate::failure::{Result, all_of, failure, require};
use crate::{dump, runtime};

/// The release of the interface that the headers follow.
const VERSION: [i32; 3] = [1, 10, 0];
const MAX_CONFIG: usize = 1 << 20;

/// The process that called `aclInit`.
static OWNER: OnceLock<u32> = OnceLock::new();
static FINALIZED: AtomicBool = AtomicBool::new(false);

pub fn expect_running() -> Result {
    require!(!FINALIZED.load(SeqCst), Uninitialize, "aclFinalize has been called");
    expect_owner()
}

pub fn expect_owner() -> Result {
    let owner = OWNER.get().ok_or_else(|| failure!(Uninitialize, "aclInit has not been called"))?;
    // A child has none of the streams' threads, and would wait for them for ever.
    require!(
        *owner == process::id(),
        Uninitialize,
        "this process was forked after aclInit; fork first, and call aclInit in each child"
    );
    Ok(())
}

pub fn read_config(path: &Path) -> Result<Value> {
    let text = read_at_most(path, MAX_CONFIG)
        .and_then(|bytes| io::read_to_string(&bytes[..]))
        .map_err(|cause| failure!(InvalidFile, "cannot read {path:?}: {cause}"))?;
    let text = Some(text.trim_start_matches('\u{feff}').trim()).filter(|text| !text.is_empty());
    let config: Map<String, Value> = serde_json::from_str(text.unwrap_or("{}"))
        .map_err(|cause| failure!(ParseFile, "{path:?} is no JSON object: {cause}"))?;
    Ok(Value::Object(config))
}

/// Apart from `dump`, its other keys tune an NPU, and mean nothing here.
pub fn checked_config(path: &Path) -> Result<Value> {
    let config = read_config(path)?;
    require!(
        config["profiler"]["switch"] != "on",
        FeatureUnsupported,
        "{path:?} switches the NPU's profiler on, which is not supported; try `despina bench --profile`"
    );
    Ok(config)
}

export! {
    fn aclInit(configPath: Option<Text>) {
        require!(!FINALIZED.load(SeqCst), RepeatInitialize, "a process cannot start again after aclFinalize");
        let mut dump = None;
        if OWNER.get().is_none() {
            if let Some(path) = configPath.as_ref().filter(|path| !path.0.is_empty()).map(Text::path) {
                dump = dump::standing_settings(&checked_config(path)?).map_err(|failure| failure.in_file(path))?;
            }
            runtime::machine()?;
        }
        require!(OWNER.set(process::id()).is_ok(), RepeatInitialize, "it has been called before");
        dump.into_iter().for_each(dump::begin_standing);
        Ok(())
    }

    fn aclFinalize() {
        expect_owner()?;
        dump::expect_outside()?;
        require!(!FINALIZED.swap(true, SeqCst), RepeatFinalize, "it has been called before");
        all_of([runtime::shut_down(), dump::end_all()].into_iter())
    }

    fn aclrtGetVersion(major: Out<i32>, minor: Out<i32>, patch: Out<i32>) {
        [major, minor, patch].iter().zip(VERSION).try_for_each(|(out, part)| out.set(part))
    }

    fn aclrtGetSocName() -> *const c_char {
        static NAME: OnceLock<std::ffi::CString> = OnceLock::new();
        let name = || c_string(&std::env::var("DESPINA_SOC_NAME").unwrap_or("Despina".into()));
        Ok(NAME.get_or_init(name).as_ptr())
    }
}
