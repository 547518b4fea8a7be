/* Dump data through a callback, in the place of files. acl.h does not include this header. */
#ifndef DESPINA_ACL_DUMP_H
#define DESPINA_ACL_DUMP_H

#include "acl_base.h"

#define ACL_DUMP_MAX_FILE_PATH_LENGTH 4096

#ifdef __cplusplus
extern "C" {
#endif

/* A piece of what would be a file. The pieces of one file come in order, with no others between. */
typedef struct acldumpChunk {
    char fileName[ACL_DUMP_MAX_FILE_PATH_LENGTH]; /* Absolute. */
    uint32_t bufLen;                              /* The bytes in dataBuf: at most 1 MiB. */
    uint32_t isLastChunk;
    int64_t offset; /* Always -1: append. */
    int32_t flag;   /* Always 0. */
    __extension__ uint8_t dataBuf[0];
} acldumpChunk;

/* The callback runs on a thread of the dump's own, and returns 0. Its chunk lasts until then, and
 * its second argument is sizeof(acldumpChunk) + bufLen. */
typedef int32_t (*acldumpCallback)(const acldumpChunk *chunk, int32_t size);

/* flag must be 0. */
aclError acldumpRegCallback(acldumpCallback messageCallback, int32_t flag);
/* Returns when the callback has had all that it is owed. */
void acldumpUnregCallback(void);

#ifdef __cplusplus
}
#endif
#endif
