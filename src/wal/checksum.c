#include "wal/checksum.h"

uint32_t KERNEL(tp_crc32c)(uint32_t crc, const void *bytes, size_t count)
{
    return add_to_crc(crc, bytes, count);
}

uint32_t KERNEL(tp_wal_record_checksum)(const struct wal_record_header *header)
{
    uint32_t crc = add_to_crc(WAL_CRC_START, header + 1, header->total_bytes - sizeof *header);
    return ~add_to_crc(crc, header, offsetof(struct wal_record_header, checksum));
}
