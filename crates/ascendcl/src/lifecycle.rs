//! `aclInit` and `aclFinalize`.

use std::ffi::c_char;
use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::process;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use serde_json::{Map, Value};

use crate::boundary::{Out, Text, c_string, export};
use crate::failure::{Result, failure, require};
use crate::runtime;

/// The release of the interface that the headers follow.
const VERSION: [i32; 3] = [1, 10, 0];
const MAX_CONFIG: u64 = 1 << 20;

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

/// Its other keys tune an NPU, and mean nothing here.
pub fn check_config(path: &Path) -> Result {
    let mut text = String::new();
    File::open(path)
        .and_then(|file| file.take(MAX_CONFIG + 1).read_to_string(&mut text))
        .map_err(|cause| failure!(InvalidFile, "cannot read {path:?}: {cause}"))?;
    require!(
        text.len() as u64 <= MAX_CONFIG,
        InvalidFile,
        "{path:?} has more than {MAX_CONFIG} bytes"
    );
    let text = Some(text.trim_start_matches('\u{feff}').trim()).filter(|text| !text.is_empty());
    let config: Map<String, Value> = serde_json::from_str(text.unwrap_or("{}"))
        .map_err(|cause| failure!(ParseFile, "{path:?} is no JSON object: {cause}"))?;
    let config = Value::Object(config);
    let (dump, profiler) = (&config["dump"], &config["profiler"]);
    let dumps = dump["dump_list"].as_array().is_some_and(|models| !models.is_empty())
        || dump["dump_op_switch"] == "on"
        || dump["dump_debug"] == "on";
    require!(!dumps, FeatureUnsupported, "{path:?} asks for a dump, which is not supported");
    require!(
        profiler["switch"] != "on",
        FeatureUnsupported,
        "{path:?} switches the NPU's profiler on, which is not supported; try `despina bench --profile`"
    );
    Ok(())
}

export! {
    fn aclInit(configPath: Option<Text>) {
        require!(!FINALIZED.load(SeqCst), RepeatInitialize, "a process cannot start again after aclFinalize");
        if OWNER.get().is_none() {
            configPath.filter(|path| !path.0.is_empty()).map_or(Ok(()), |path| check_config(path.path()))?;
            runtime::machine()?;
        }
        require!(OWNER.set(process::id()).is_ok(), RepeatInitialize, "it has been called before");
        Ok(())
    }

    fn aclFinalize() {
        expect_owner()?;
        require!(!FINALIZED.swap(true, SeqCst), RepeatFinalize, "it has been called before");
        runtime::shut_down()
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
