/* Runs the linked model `net` on zeros, with no byte more than it announces. */
#include <dlc/Runtime/format.h>
#include <stdio.h>
#include <stdlib.h>

extern const dlc_model_info info __asm__("net_model.info");

static void *read_weights(const char *path) {
  size_t bytes = info.weights_header.bytes;
  void *weights = aligned_alloc(DLC_WORKSPACE_ALIGNMENT, bytes);
  FILE *file = fopen(path, "rb");
  if (!file || fseek(file, DLC_WEIGHTS_OFFSET, SEEK_SET) != 0 ||
      fread(weights, 1, bytes, file) != bytes)
    abort();
  fclose(file);
  return weights;
}

int main(int argc, char **argv) {
  const dlc_variant_info *variant = info.variants;
  uint64_t count = info.input_count + info.output_count;
  void **buffers = calloc(count, sizeof *buffers);
  for (uint64_t i = 0; i < count; ++i)
    buffers[i] = calloc(1, variant->tensors[i].bytes);
  void *weights = read_weights(argv[1]);
  void *workspace = aligned_alloc(
      DLC_WORKSPACE_ALIGNMENT, variant->shared_bytes + variant->thread_bytes);

  puts(dlc_status_text(info.run(variant, NULL, weights, workspace, buffers)));

  for (uint64_t i = 0; i < count; ++i)
    free(buffers[i]);
  free(buffers);
  free(weights);
  free(workspace);
}
