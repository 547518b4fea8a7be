//! Reads an AIPP file, which is in protobuf's text format, into messages.

use despina_tensor::{Result, error};
use miette::Diagnostic;
use prost_reflect::prost_types::field_descriptor_proto::{Label, Type};
use prost_reflect::prost_types::{
    DescriptorProto, EnumDescriptorProto, EnumValueDescriptorProto, FieldDescriptorProto,
    FileDescriptorProto,
};
use prost_reflect::{DescriptorPool, DynamicMessage, MessageDescriptor};

/// Every key of a block but the two enumerations, by type. A default follows `=`.
const KEYS: [(Type, &str); 4] = [
    (
        Type::Bool,
        "crop padding csc_switch rbuv_swap_switch ax_swap_switch resize single_line_mode
         support_rotation",
    ),
    (
        Type::Int32,
        "related_input_rank src_image_size_h src_image_size_w load_start_pos_h load_start_pos_w
         crop_size_h crop_size_w top_padding_size bottom_padding_size left_padding_size
         right_padding_size mean_chn_0 mean_chn_1 mean_chn_2 mean_chn_3
         matrix_r0c0=298 matrix_r0c1=516 matrix_r0c2=0
         matrix_r1c0=298 matrix_r1c1=-100 matrix_r1c2=-208
         matrix_r2c0=298 matrix_r2c1=0 matrix_r2c2=409
         input_bias_0=16 input_bias_1=128 input_bias_2=128
         output_bias_0=16 output_bias_1=128 output_bias_2=128
         resize_output_h resize_output_w rotation_angle input_edge_idx max_src_image_size
         raw_rgbir_to_f16_n",
    ),
    (
        Type::Float,
        "min_chn_0 min_chn_1 min_chn_2 min_chn_3 padding_value cpadding_value
         var_reci_chn_0=1 var_reci_chn_1=1 var_reci_chn_2=1 var_reci_chn_3=1",
    ),
    (Type::String, "related_input_name"),
];

/// The keys that take a name, with the names. Those that we refuse are here to be refused by name.
const ENUMERATIONS: [(&str, &str, &str); 2] = [
    ("aipp_mode", "Mode", "undefined static dynamic"),
    (
        "input_format",
        "Format",
        "UNDEFINED YUV420SP_U8 XRGB8888_U8 RGB888_U8 YUV400_U8 NC1HWC0DI_FP16 NC1HWC0DI_S8
         ARGB8888_U8 YUYV_U8 YUV422SP_U8 AYUV444_U8 RAW10 RAW12 RAW16 RAW24",
    ),
];

/// It has no recursive message, so the parser's depth is bounded whatever the text.
fn schema() -> MessageDescriptor {
    let field = |key: &str, kind: Type, type_name: Option<&str>| {
        let mut parts = key.split('=').map(String::from);
        FieldDescriptorProto {
            name: parts.next(),
            default_value: parts.next(),
            r#type: Some(kind.into()),
            type_name: type_name.map(String::from),
            ..Default::default()
        }
    };
    let message = |name: &str, fields: Vec<FieldDescriptorProto>| DescriptorProto {
        name: Some(name.into()),
        field: (fields.into_iter().zip(1..))
            .map(|(field, number)| FieldDescriptorProto { number: Some(number), ..field })
            .collect(),
        ..Default::default()
    };
    let enumeration = |(_, name, values): (_, &str, &str)| EnumDescriptorProto {
        name: Some(name.into()),
        value: (values.split_whitespace().zip(0..))
            .map(|(name, number)| EnumValueDescriptorProto {
                name: Some(name.into()),
                number: Some(number),
                options: None,
            })
            .collect(),
        ..Default::default()
    };
    let mut keys = Vec::from(ENUMERATIONS.map(|(key, name, _)| field(key, Type::Enum, Some(name))));
    for (kind, names) in KEYS {
        keys.extend(names.split_whitespace().map(|key| field(key, kind, None)));
    }
    let mut blocks = field("aipp_op", Type::Message, Some(".aipp_op"));
    blocks.set_label(Label::Repeated);
    let mut pool = DescriptorPool::new();
    pool.add_file_descriptor_proto(FileDescriptorProto {
        name: Some("aipp".into()),
        message_type: vec![message("AIPP", vec![blocks]), message("aipp_op", keys)],
        enum_type: ENUMERATIONS.map(enumeration).into(),
        ..Default::default()
    })
    .expect("the schema is valid");
    pool.get_message_by_name("AIPP").expect("just added")
}

/// One message for each `aipp_op`.
pub(super) fn blocks(bytes: &[u8]) -> Result<Vec<DynamicMessage>> {
    // Follows a byte order mark. Bytes of another encoding are harmless in a comment.
    let text = encoding_rs::UTF_8.decode(bytes).0.replace("\r\n", "\n").replace('\r', "\n");
    let file = DynamicMessage::parse_text_format(schema(), &text).map_err(|error| {
        let label = error.labels().and_then(|mut labels| labels.next());
        let offset = label.map_or(text.trim_end().len(), |label| label.offset());
        let index = text.bytes().take(offset).filter(|&byte| byte == b'\n').count();
        let line = text.split('\n').nth(index).unwrap_or_default().trim();
        let shown = String::from_iter(line.chars().take(60));
        error!(InvalidInput, "line {}, {shown:?}: {error}", index + 1)
    })?;
    let blocks = file.fields().filter_map(|(_, blocks)| blocks.as_list()).flatten();
    Ok(blocks.filter_map(|block| block.as_message().cloned()).collect())
}
