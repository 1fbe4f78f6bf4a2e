// Loads and stores of a vector's first bytes, for instruction sets without masks.
#pragma once

INLINE vfloat load_bytes(const void *from, size_t bytes) {
  if (bytes >= sizeof(vfloat)) return load(from);
  vfloat v = {0};
  memcpy(&v, from, bytes);
  return v;
}

INLINE void store_bytes(void *to, vfloat v, size_t bytes) {
  if (bytes >= sizeof(vfloat)) store(to, v);
  else memcpy(to, &v, bytes);
}
