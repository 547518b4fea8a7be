"""A decoder for the messages of trtserver.h, built from the field numbers of Triton's 1.11 release.

It shares nothing with the schema that the library is compiled from.
"""

from google.protobuf import descriptor_pb2, descriptor_pool, json_format, message_factory

Field = descriptor_pb2.FieldDescriptorProto

# "number name type", where [] repeats and key>value is a map. Enums are read as their numbers.
MESSAGES = {
    "InferRequestHeader": "1 batch_size uint32, 2 input Input[], 3 output WantedOutput[], "
    "4 correlation_id uint64, 5 id uint64, 6 flags uint32",
    "Input": "1 name string, 2 dims int64[], 3 batch_byte_size uint64, 4 shared_memory Shared",
    "WantedOutput": "1 name string, 3 cls ClassCount, 4 shared_memory Shared",
    "ClassCount": "1 count uint32",
    "Shared": "1 name string, 2 offset uint64, 3 byte_size uint64",
    "InferResponseHeader": "1 model_name string, 2 model_version int64, 3 batch_size uint32, "
    "4 output Output[], 5 id uint64",
    "Output": "1 name string, 2 raw Raw, 3 batch_classes Classes[]",
    "Raw": "1 dims int64[], 2 batch_byte_size uint64",
    "Classes": "1 cls Class[]",
    "Class": "1 idx int32, 2 value float, 3 label string",
    "ServerStatus": "1 id string, 2 version string, 3 uptime_ns uint64, "
    "4 model_status string>ModelStatus, 5 status_stats Calls, 7 ready_state int32, "
    "8 health_stats Calls, 9 model_control_stats Calls, 10 shm_control_stats Calls, "
    "11 repository_stats Calls",
    "Calls": "1 success StatDuration",
    "StatDuration": "1 count uint64, 2 total_time_ns uint64",
    "ModelStatus": "1 config ModelConfig, 2 version_status int64>ModelVersionStatus",
    "ModelVersionStatus": "1 ready_state int32, 2 infer_stats uint32>InferRequestStats, "
    "3 model_execution_count uint64, 4 model_inference_count uint64, "
    "5 ready_state_reason Reason, 6 last_inference_timestamp_milliseconds uint64",
    "Reason": "1 message string",
    "InferRequestStats": "1 success StatDuration, 2 failed StatDuration, "
    "3 compute StatDuration, 4 queue StatDuration",
    "ModelRepositoryIndex": "1 models ModelEntry[]",
    "ModelEntry": "1 name string",
    "SharedMemoryStatus": "2 shared_memory_region Region[]",
    "Region": "1 name string, 2 system_shared_memory SystemRegion, 5 byte_size uint64",
    "SystemRegion": "1 shared_memory_key string, 2 offset uint64",
    # Only what a program needs to make a request.
    "ModelConfig": "1 name string, 2 platform string, 4 max_batch_size int32, "
    "5 input ModelInput[], 6 output ModelOutput[]",
    "ModelInput": "1 name string, 2 data_type int32, 4 dims int64[]",
    "ModelOutput": "1 name string, 2 data_type int32, 3 dims int64[], 4 label_filename string",
}
SERVER_READY, SERVER_FAILED_TO_INITIALIZE = 2, 10
MODEL_READY, MODEL_UNAVAILABLE, MODEL_LOADING = 1, 2, 3
TYPE_FP32 = 11


def add_field(message, number, name, kind):
    if ">" in kind:
        entry = message.nested_type.add(name=f"{name.title().replace('_', '')}Entry")
        entry.options.map_entry = True
        key, value = kind.split(">")
        add_field(entry, 1, "key", key)
        add_field(entry, 2, "value", value)
        kind = f"{entry.name}[]"
    label = Field.LABEL_REPEATED if kind.endswith("[]") else Field.LABEL_OPTIONAL
    field, kind = message.field.add(name=name, number=int(number), label=label), kind.strip("[]")
    if kind.islower():
        field.type = Field.Type.Value(f"TYPE_{kind.upper()}")
    else:
        field.type, field.type_name = Field.TYPE_MESSAGE, kind


def build_pool():
    file = descriptor_pb2.FileDescriptorProto(name="2020.proto", syntax="proto3")
    for name, fields in MESSAGES.items():
        message = file.message_type.add(name=name)
        for field in fields.split(", "):
            add_field(message, *field.split())
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return pool


POOL = build_pool()


def message(name, /, **fields):
    kind = message_factory.GetMessageClass(POOL.FindMessageTypeByName(name))
    return json_format.ParseDict(fields, kind())


def decode(name, data):
    return message(name).FromString(data)
