//! Reads the parameters that are meant for the door, whichever protocol carried them.

use despina_serving::{Error, Parameter, Quoted, Result, failure};

pub(crate) trait Parameters {
    fn find(&self, name: &str) -> Result<Option<Parameter>>;

    fn flag(&self, name: &str) -> Result<Option<bool>> {
        match self.find(name)? {
            Some(Parameter::Bool(flag)) => Ok(Some(flag)),
            Some(_) => Err(wrong(name, "true or false")),
            None => Ok(None),
        }
    }

    fn count(&self, name: &str) -> Result<Option<u64>> {
        let Some(value) = self.find(name)? else { return Ok(None) };
        value.as_count().map(Some).ok_or_else(|| wrong(name, "a whole number, 0 or more"))
    }

    fn text(&self, name: &str) -> Result<Option<String>> {
        match self.find(name)? {
            Some(Parameter::Text(text)) => Ok(Some(text)),
            Some(_) => Err(wrong(name, "a string")),
            None => Ok(None),
        }
    }
}

fn wrong(name: &str, kind: &str) -> Error {
    failure!(InvalidArgument, "parameter {} must be {kind}", Quoted(name))
}
