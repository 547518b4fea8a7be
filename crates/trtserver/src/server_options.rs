//! `TRTSERVER_ServerOptions`: the core's settings, with the defaults of the 1.11 release.

use std::time::Duration;

use despina_ffi::{Address, Text};
use despina_serving::{Control, Settings, Source, logging};
use parking_lot::Mutex;

use crate::boundary::export;
use crate::failure::{Result, bail};
use crate::handle::{self, Handle, New, Object};

#[derive(Clone)]
pub struct Choices {
    pub settings: Settings,
    pub exit_timeout: Duration,
    pub has_metrics: bool,
}

pub struct ServerOptions(Mutex<Choices>);

impl Object for ServerOptions {
    const NAME: &str = "TRTSERVER_ServerOptions";
}

impl ServerOptions {
    pub fn choices(&self) -> Choices {
        let mut choices = self.0.lock().clone();
        if choices.settings.control != Control::Explicit {
            choices.settings.startup_models.clear();
        }
        choices
    }

    fn change(&self, change: impl FnOnce(&mut Choices)) -> Result {
        change(&mut self.0.lock());
        Ok(())
    }
}

/// The log is the process's, so the setters that change it do not look at their options.
fn change_log(change: impl FnOnce(&mut logging::Settings)) -> Result {
    logging::update(change);
    Ok(())
}

type Options = Handle<ServerOptions>;

export! {
    fn TRTSERVER_ServerOptionsNew(options: New<ServerOptions>) {
        let settings = Settings {
            id: "inference:0".into(),
            control: Control::Poll,
            auto_complete: false,
            ..Settings::new(Source::Repositories(Vec::new()))
        };
        let choices = Choices { settings, exit_timeout: Duration::from_secs(30), has_metrics: true };
        options.give(ServerOptions(Mutex::new(choices)))
    }

    fn TRTSERVER_ServerOptionsDelete(options: Option<Options>) {
        handle::delete(options)
    }

    fn TRTSERVER_ServerOptionsSetServerId(options: Options, server_id: String) {
        options.change(|choices| choices.settings.id = server_id)
    }

    fn TRTSERVER_ServerOptionsSetModelRepositoryPath(options: Options, model_repository_path: Text) {
        options.change(|choices| {
            if let Source::Repositories(roots) = &mut choices.settings.source {
                roots.push(model_repository_path.path().to_owned());
            }
        })
    }

    fn TRTSERVER_ServerOptionsSetModelControlMode(options: Options, mode: i32) {
        let control = match mode {
            0 => Control::None,
            1 => Control::Poll,
            2 => Control::Explicit,
            _ => bail!(InvalidArgument, "mode is {mode}, which is no TRTSERVER_Model_Control_Mode"),
        };
        options.change(|choices| choices.settings.control = control)
    }

    fn TRTSERVER_ServerOptionsSetStartupModel(options: Options, model_name: String) {
        options.change(|choices| choices.settings.startup_models.push(model_name))
    }

    fn TRTSERVER_ServerOptionsSetStrictModelConfig(options: Options, strict: bool) {
        options.change(|choices| choices.settings.auto_complete = !strict)
    }

    fn TRTSERVER_ServerOptionsSetExitOnError(options: Options, exit_on_error: bool) {
        options.change(|choices| choices.settings.exit_on_error = exit_on_error)
    }

    fn TRTSERVER_ServerOptionsSetStrictReadiness(options: Options, strict: bool) {
        options.change(|choices| choices.settings.strict_readiness = strict)
    }

    fn TRTSERVER_ServerOptionsSetExitTimeout(options: Options, seconds: u32) {
        options.change(|choices| choices.exit_timeout = Duration::from_secs(seconds.into()))
    }

    fn TRTSERVER_ServerOptionsSetMetrics(options: Options, metrics: bool) {
        options.change(|choices| choices.has_metrics = metrics)
    }

    fn TRTSERVER_ServerOptionsSetLogInfo(_options: Address, is_on: bool) {
        change_log(|log| log.info = is_on)
    }

    fn TRTSERVER_ServerOptionsSetLogWarn(_options: Address, is_on: bool) {
        change_log(|log| log.warning = is_on)
    }

    fn TRTSERVER_ServerOptionsSetLogError(_options: Address, is_on: bool) {
        change_log(|log| log.error = is_on)
    }

    fn TRTSERVER_ServerOptionsSetLogVerbose(_options: Address, level: i32) {
        change_log(|log| log.verbose_level = level.try_into().unwrap_or(0))
    }
}

// A Triton that is built without GPUs and TensorFlow accepts these too, to no effect.
export! {
    fn TRTSERVER_ServerOptionsSetPinnedMemoryPoolByteSize(options: Options, _size: u64) {
        options.change(|_| ())
    }

    fn TRTSERVER_ServerOptionsSetGpuMetrics(options: Options, _gpu_metrics: bool) {
        options.change(|_| ())
    }

    fn TRTSERVER_ServerOptionsSetTensorFlowSoftPlacement(options: Options, _soft_placement: bool) {
        options.change(|_| ())
    }

    fn TRTSERVER_ServerOptionsSetTensorFlowGpuMemoryFraction(options: Options, _fraction: f32) {
        options.change(|_| ())
    }

    fn TRTSERVER_ServerOptionsAddTensorFlowVgpuMemoryLimits(
        options: Options, _gpu_device: i32, _num_vgpus: i32, _per_vgpu_memory_mbytes: u64,
    ) {
        options.change(|_| ())
    }
}
