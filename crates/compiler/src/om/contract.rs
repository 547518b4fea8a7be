//! Gears, ranges and formats, as the file holds them.

use despina_tensor::{Result, ensure, error};
use prost::Message;

use crate::contract::InputTerms;
use crate::{AxisRange, Contract, GearKind, Gears};

#[derive(Message)]
pub(super) struct GearsProto {
    #[prost(string, tag = "1")]
    kind: String,
    #[prost(message, repeated, tag = "2")]
    gears: Vec<GearProto>,
}

#[derive(Message)]
struct GearProto {
    #[prost(uint64, repeated, tag = "1")]
    values: Vec<u64>,
    #[prost(message, repeated, tag = "2")]
    shapes: Vec<Sizes>,
}

#[derive(Message)]
struct Sizes {
    #[prost(uint64, repeated, tag = "1")]
    sizes: Vec<u64>,
}

#[derive(Message)]
pub(super) struct InputProto {
    #[prost(string, tag = "1")]
    format: String,
    #[prost(message, repeated, tag = "2")]
    range: Vec<RangeProto>,
}

#[derive(Message)]
struct RangeProto {
    #[prost(uint64, tag = "1")]
    least: u64,
    #[prost(uint64, optional, tag = "2")]
    most: Option<u64>,
}

pub(super) fn encode(contract: &Contract) -> (Option<GearsProto>, Vec<InputProto>) {
    let wide = |sizes: &Vec<usize>| sizes.iter().map(|&size| size as u64).collect();
    let gear = |(values, shapes): (_, &Vec<_>)| GearProto {
        values: wide(values),
        shapes: shapes.iter().map(|shape| Sizes { sizes: wide(shape) }).collect(),
    };
    let gears = contract.gears.as_ref().map(|Gears { kind, values, shapes }| GearsProto {
        kind: kind.to_string(),
        gears: values.iter().zip(shapes).map(gear).collect(),
    });
    let range = |&AxisRange { least, most }| RangeProto {
        least: least as u64,
        most: most.map(|most| most as u64),
    };
    let inputs = contract.inputs.iter().map(|terms| InputProto {
        format: terms.format.to_string(),
        range: terms.range.iter().flatten().map(range).collect(),
    });
    (gears, inputs.collect())
}

pub(super) fn decode(gears: Option<GearsProto>, inputs: Vec<InputProto>) -> Result<Contract> {
    let range = |&RangeProto { least, most }: &RangeProto| AxisRange {
        least: least as usize,
        most: most.map(|most| most as usize),
    };
    let terms = |input: &InputProto| {
        let format = &input.format;
        Ok(InputTerms {
            format: (format.parse())
                .map_err(|_| error!(Unsupported, "input format {format:?} is not supported"))?,
            range: (!input.range.is_empty()).then(|| input.range.iter().map(range).collect()),
        })
    };
    let inputs = inputs.iter().map(terms).collect::<Result<_>>()?;
    Ok(Contract { gears: gears.map(decode_gears).transpose()?, inputs })
}

fn decode_gears(GearsProto { kind, gears }: GearsProto) -> Result<Gears> {
    let known = GearKind::ALL.into_iter().find(|known| known.to_string() == kind);
    let kind = known.ok_or_else(|| error!(Unsupported, "{kind:?} gears are not supported"))?;
    ensure!(
        (1..=Gears::MAX).contains(&gears.len())
            && gears.iter().all(|gear| kind.count().is_none_or(|count| gear.values.len() == count)),
        InvalidModel,
        "the .om file is damaged: its gears are malformed"
    );
    let narrow = |sizes: &[u64]| Vec::from_iter(sizes.iter().map(|&size| size as usize));
    let shapes = |gear: &GearProto| gear.shapes.iter().map(|shape| narrow(&shape.sizes)).collect();
    Ok(Gears {
        kind,
        values: gears.iter().map(|gear| narrow(&gear.values)).collect(),
        shapes: gears.iter().map(shapes).collect(),
    })
}
