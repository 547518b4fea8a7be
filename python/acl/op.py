"""Single operators by name are not supported: each of these fails, as in acl_op.h."""

from acl._binding import POINTER, VOID, unsupported

set_model_dir = unsupported("aclopSetModelDir")
load = unsupported("aclopLoad")

create_attr = unsupported("aclopCreateAttr", POINTER)
destroy_attr = unsupported("aclopDestroyAttr", VOID)
set_attr_bool = unsupported("aclopSetAttrBool")
set_attr_int = unsupported("aclopSetAttrInt")
set_attr_float = unsupported("aclopSetAttrFloat")
set_attr_string = unsupported("aclopSetAttrString")
set_attr_data_type = unsupported("aclopSetAttrDataType")
set_attr_list_bool = unsupported("aclopSetAttrListBool")
set_attr_list_int = unsupported("aclopSetAttrListInt")
set_attr_list_float = unsupported("aclopSetAttrListFloat")
set_attr_list_string = unsupported("aclopSetAttrListString")
set_attr_list_list_int = unsupported("aclopSetAttrListListInt")

execute = unsupported("aclopExecute")
execute_v2 = unsupported("aclopExecuteV2")
create_handle = unsupported("aclopCreateHandle", outputs=1)
destroy_handle = unsupported("aclopDestroyHandle", VOID)
execute_with_handle = unsupported("aclopExecWithHandle")
cast = unsupported("aclopCast")
