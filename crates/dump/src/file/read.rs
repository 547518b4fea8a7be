//! Finds and reads the files of a dump: our own, and those of an NPU.

use std::collections::HashMap;
use std::fs::File;
use std::io::Read;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use despina_tensor::shape::byte_size;
use despina_tensor::{Context, DType, Result, Tensor, bail, ensure, error};
use prost::Message;
use walkdir::WalkDir;

use super::format::{self, DumpData, Shape};
use super::names;
use crate::{DumpRecord, DumpRun, DumpTensor, Rounding};

/// Far more than the names of any fused operator take.
const MAX_HEADER: u64 = 16 << 20;

/// One operator's file, of which only the header has been read.
#[derive(Debug)]
pub struct DumpFile {
    path: PathBuf,
    record: DumpRecord,
    /// Where each input and then each output starts.
    offsets: Vec<u64>,
    unreadable: Vec<String>,
}

impl DumpFile {
    /// The file at `path`, or all that are under it: by run, and within one in the graph's order.
    pub fn list(path: impl AsRef<Path>) -> Result<Vec<Self>> {
        let path = path.as_ref();
        if !path.metadata().context(|| format!("{path:?}"))?.is_dir() {
            return Ok(vec![Self::open(path)?]);
        }
        let mut folders = HashMap::<_, Vec<_>>::new();
        for entry in WalkDir::new(path).follow_links(true) {
            let entry = entry.map_err(|cause| error!(Io, "{cause}"))?;
            let name = entry.file_name().to_string_lossy();
            let is_dump = match names::parse(&name) {
                Some(parsed) => !parsed.operator.is_empty() && parsed.operator != names::STATUS[0],
                None => is_digits(&name) && entry.path().with_file_name(names::MAPPING).exists(),
            };
            if is_dump && entry.file_type().is_file() {
                let file = Self::open(entry.path())?;
                folders.entry(file.folder().to_owned()).or_default().push(file);
            }
        }
        let mut folders = Vec::from_iter(folders);
        folders.sort_by_cached_key(|(folder, _)| {
            Vec::from_iter(
                folder.iter().map(|part| {
                    (part.to_str().and_then(|p| p.parse::<u64>().ok()), part.to_owned())
                }),
            )
        });
        Ok(folders.into_iter().flat_map(|(_, files)| in_order(files, Self::record)).collect())
    }

    /// Reads the header, and checks that the file is whole.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        Self::parse(path).context(|| format!("{path:?}"))
    }

    fn parse(path: &Path) -> Result<Self> {
        let metadata = path.metadata()?;
        ensure!(metadata.is_file(), Io, "this is not a regular file");
        let (mut file, size, mut start) = (File::open(path)?, metadata.len(), [0; 8]);
        let foreign =
            || error!(InvalidInput, "this is no dump file, or it is cut short or damaged");
        file.read_exact(&mut start).map_err(|_| foreign())?;
        let length =
            Some(u64::from_le_bytes(start)).filter(|&length| length <= MAX_HEADER.min(size - 8));
        let mut header = vec![0; length.ok_or_else(foreign)? as usize];
        file.read_exact(&mut header)?;
        let data = DumpData::decode(&header[..]).map_err(|_| foreign())?;

        let sizes = data.input.iter().map(|t| t.size).chain(data.output.iter().map(|t| t.size));
        let sizes = sizes.chain(data.buffer.iter().chain(&data.space).map(|block| block.size));
        let (mut starts, mut end) = (Vec::new(), 8 + header.len() as u64);
        for size in sizes {
            starts.push(end);
            end = end.saturating_add(size);
        }
        ensure!(end == size, InvalidInput, "it has {size} bytes, and its header describes {end}");

        let attributes = Attributes(&data);
        let record = match attributes.get("despina") {
            Some(format::VERSION) => attributes.record()?,
            Some(version) => bail!(Unsupported, "it has format {version:?}, from a later Despina"),
            None => named_record(path, &data),
        };
        let mut this =
            Self { path: path.into(), record, offsets: Vec::new(), unreadable: Vec::new() };
        this.add_tensors(&data, starts);
        Ok(this)
    }

    fn add_tensors(&mut self, data: &DumpData, starts: Vec<u64>) {
        let inputs = data.input.iter().enumerate().map(|(index, t)| {
            (
                "input",
                index,
                index,
                Stored { code: t.data_type, format: t.format, shape: &t.shape, size: t.size },
            )
        });
        let outputs = data.output.iter().enumerate().map(|(index, t)| {
            let slot = t.original_op.as_ref().map_or(index, |op| op.output_index as usize);
            (
                "output",
                index,
                slot,
                Stored { code: t.data_type, format: t.format, shape: &t.shape, size: t.size },
            )
        });
        // In reverse, so that the first of a name counts.
        let named = data.attr.iter().rev().map(|attr| (&*attr.name, &*attr.value));
        let named: HashMap<_, _> = named.collect();
        let attribute = |name: String| named.get(&*name).copied();
        for ((side, index, slot, stored), start) in inputs.chain(outputs).zip(starts) {
            let (dtype, shape) = match stored.describe(attribute(format!("{side}.{index}.type"))) {
                Ok(described) => described,
                Err(error) => {
                    self.unreadable.push(format!("{side} {index}: {error}"));
                    continue;
                }
            };
            let name = attribute(format!("{side}.{index}")).unwrap_or_default().into();
            let tensors =
                if side == "input" { &mut self.record.inputs } else { &mut self.record.outputs };
            tensors.push(DumpTensor { name, slot, dtype, shape, values: None, statistics: None });
            self.offsets.push(start);
        }
    }

    /// Where it is.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// That of its run.
    pub fn folder(&self) -> &Path {
        self.path.parent().unwrap_or(Path::new(""))
    }

    /// All but the tensors' values.
    pub fn record(&self) -> &DumpRecord {
        &self.record
    }

    /// Why some tensors of an NPU's file are left out, such as those in a layout of the NPU's own.
    pub fn unreadable(&self) -> &[String] {
        &self.unreadable
    }

    /// The record with its tensors' values.
    pub fn read(mut self) -> Result<DumpRecord> {
        let values = (0..self.offsets.len()).map(|index| self.values(index));
        let values = values.collect::<Result<Vec<_>>>()?;
        let tensors = self.record.inputs.iter_mut().chain(&mut self.record.outputs);
        tensors.zip(values).for_each(|(tensor, values)| tensor.values = Some(values));
        Ok(self.record)
    }

    /// Of one tensor, counting the inputs and then the outputs.
    pub(crate) fn values(&self, index: usize) -> Result<Tensor> {
        let mut tensors = self.record.inputs.iter().chain(&self.record.outputs);
        let DumpTensor { dtype, shape, .. } = tensors.nth(index).expect("one of its tensors");
        let mut values = Tensor::zeros(*dtype, shape)?;
        let read = File::open(&self.path)
            .and_then(|f| f.read_exact_at(values.bytes_mut(), self.offsets[index]));
        read.context(|| format!("{:?}", self.path))?;
        Ok(values)
    }
}

/// Sorts the records of one run. Time tells their order, unless two runs have made them.
pub(crate) fn in_order<T>(mut items: Vec<T>, record: impl Fn(&T) -> &DumpRecord) -> Vec<T> {
    let operators = || items.iter().map(&record).filter(|record| !record.nodes.is_empty());
    let is_mixed =
        operators().any(|record| record.unfused) && operators().any(|record| !record.unfused);
    items.sort_by_key(|item| (is_mixed.then_some(record(item).task), record(item).timestamp));
    items
}

fn is_digits(name: &str) -> bool {
    name.bytes().all(|byte| byte.is_ascii_digit())
}

/// A tensor as a header describes it.
struct Stored<'a> {
    code: i32,
    format: i32,
    shape: &'a Option<Shape>,
    size: u64,
}

impl Stored<'_> {
    fn describe(&self, type_name: Option<&str>) -> Result<(DType, Vec<usize>)> {
        let Self { code, format, size, .. } = *self;
        let dtype = match type_name {
            Some(name) => {
                DType::ALL.iter().copied().find(|dtype| dtype.name() == name && dtype.size() == 1)
            }
            None => format::type_of(code),
        };
        let dtype =
            dtype.ok_or_else(|| error!(Unsupported, "its type, {code}, is not supported"))?;
        ensure!(
            (0..=format::ND).contains(&format),
            Unsupported,
            "its format, {format}, is an NPU's own"
        );
        let sizes = self.shape.iter().flat_map(|shape| &shape.dim);
        let shape = Vec::from_iter(sizes.map(|&size| usize::try_from(size).unwrap_or(usize::MAX)));
        // An NPU may round a size up.
        let needed = byte_size(dtype, &shape)?;
        ensure!(
            needed as u64 <= size,
            InvalidInput,
            "{dtype}{shape:?} takes {needed} bytes, not {size}"
        );
        Ok((dtype, shape))
    }
}

struct Attributes<'a>(&'a DumpData);

impl<'a> Attributes<'a> {
    fn all(&self, name: &str) -> impl Iterator<Item = &'a str> {
        self.0.attr.iter().filter(move |attr| attr.name == name).map(|attr| &*attr.value)
    }

    fn get(&self, name: &str) -> Option<&'a str> {
        self.all(name).next()
    }

    fn parsed<T: FromStr>(&self, name: &str) -> Result<T> {
        let value = self.get(name).and_then(|text| text.parse().ok());
        value.ok_or_else(|| error!(InvalidInput, "its header's attribute {name:?} is damaged"))
    }

    fn record(&self) -> Result<DumpRecord> {
        let run = |model: &str| {
            Result::<_>::Ok(DumpRun::new(
                model.into(),
                self.parsed("model_id")?,
                self.parsed("run")?,
            ))
        };
        let rounding =
            Rounding::ALL.into_iter().find(|own| Some(own.name()) == self.get("rounding"));
        Ok(DumpRecord {
            operator: self.parsed("operator")?,
            name: self.0.op_name.clone(),
            nodes: self.all("node").map(String::from).collect(),
            run: self.get("model").map(run).transpose()?,
            device: self.parsed("device")?,
            stream: self.parsed("stream")?,
            task: self.parsed("task")?,
            timestamp: self.0.dump_time,
            unfused: self.get("unfused").is_some(),
            overflow: self.get("overflow").is_some(),
            failure: self.get("failure").map(String::from),
            reads: self.all("reads").map(String::from).collect(),
            rounding: rounding.unwrap_or_default(),
            ..DumpRecord::default()
        })
    }
}

/// An NPU says what a file is of in its name.
fn named_record(path: &Path, data: &DumpData) -> DumpRecord {
    let file_name = path.file_name().unwrap_or_default().to_string_lossy();
    let file_name = mapped(path, &file_name).unwrap_or(file_name.into());
    let mut record = DumpRecord {
        name: data.op_name.clone(),
        timestamp: data.dump_time,
        ..DumpRecord::default()
    };
    if let Some(names::Parsed { operator, name, task, stream, timestamp }) =
        names::parse(&file_name)
    {
        let name = if record.name.is_empty() { name.into() } else { record.name };
        record = DumpRecord { operator: operator.into(), name, task, stream, timestamp, ..record };
    }
    let originals =
        data.output.iter().filter_map(|output| Some(output.original_op.as_ref()?.name.clone()));
    record.nodes = originals.filter(|name| !name.is_empty()).collect();
    record.nodes.dedup();
    record
}

/// The name for which a file's digits stand.
fn mapped(path: &Path, name: &str) -> Option<String> {
    let mapping = is_digits(name).then(|| path.with_file_name(names::MAPPING))?;
    let reader = csv::ReaderBuilder::new().has_headers(false).from_path(mapping).ok()?;
    let row = reader.into_records().flatten().find(|row| row.get(0) == Some(name))?;
    row.get(1).map(String::from)
}
