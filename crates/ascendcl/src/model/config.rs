//! The loaders' arguments, given one at a time.

use std::ffi::CString;

use parking_lot::Mutex;

use super::load::{NO_BLOCK, Source, load};
use crate::boundary::{Address, Array, Out, Text, export};
use crate::failure::{failure, require};
use crate::handle::{Handle, Object};

// `aclmdlConfigAttr`. The first, a priority, means nothing here.
const PRIORITY: usize = 0;
const LOAD_TYPE: usize = 1;
const PATH: usize = 2;
const MEM_ADDRESS: usize = 3;
const WEIGHT_ADDRESS: usize = 5;
const WORK_ADDRESS: usize = 7;
const ATTRIBUTES: usize = 9;

#[derive(Default)]
struct Settings {
    /// By attribute. Each address is followed by its size.
    values: [usize; ATTRIBUTES],
    path: Option<CString>,
}

impl Object for Mutex<Settings> {
    const NAME: &str = "aclmdlConfigHandle";
}

type Config = Handle<Mutex<Settings>>;

export! {
    fn aclmdlCreateConfigHandle() -> Config {
        Ok(Handle::new(Mutex::default()))
    }

    fn aclmdlDestroyConfigHandle(handle: Config) {
        handle.destroy()
    }

    fn aclmdlSetConfigOpt(handle: Config, attr: u32, attrValue: Array<u8>, valueSize: usize) {
        let attr = attr as usize;
        require!(attr < ATTRIBUTES, FeatureUnsupported, "attribute {attr} is not supported");
        let size = if attr == PRIORITY { size_of::<i32>() } else { size_of::<usize>() };
        require!(valueSize == size, InvalidParam, "attribute {attr} has {size} bytes, not {valueSize}");
        // SAFETY: it is the caller's length.
        let Ok(bytes) = unsafe { attrValue.first(size) }?.try_into() else { return Ok(()) };
        let (value, mut settings) = (usize::from_ne_bytes(bytes), handle.lock());
        settings.values[attr] = value;
        if attr == PATH {
            // SAFETY: the value of this attribute is a C string.
            settings.path = Some(unsafe { Text::copy(Address(value).as_ptr().cast(), "the path") }?.0);
        }
        Ok(())
    }

    fn aclmdlLoadWithConfig(handle: Config, modelId: Out<u32>) {
        let settings = handle.lock();
        let block = |attr: usize| (Address(settings.values[attr]), settings.values[attr + 1]);
        let (kind, path) = (settings.values[LOAD_TYPE], settings.path.clone().map(Text));
        let source = match (kind, &path) {
            (1 | 2, Some(path)) => Source::File(path.path()),
            (1 | 2, None) => return Err(failure!(InvalidParam, "ACL_MDL_PATH_PTR is not set")),
            (3 | 4, _) => Source::Memory(block(MEM_ADDRESS).0, block(MEM_ADDRESS).1),
            (5 | 6, _) => return Err(failure!(FeatureUnsupported, "queues are not supported")),
            _ => return Err(failure!(InvalidParam, "ACL_MDL_LOAD_TYPE_SIZET is {kind}, which is no load type")),
        };
        let [work, weights] =
            [WORK_ADDRESS, WEIGHT_ADDRESS].map(|attr| if matches!(kind, 2 | 4) { block(attr) } else { NO_BLOCK });
        load(source, work, weights, &modelId)
    }
}
