#include "classify.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int classify(const dlc_thread_pool *pool) {
  static float image[NET_IMAGE_ELEMENTS];
  for (int i = 0; i < NET_IMAGE_ELEMENTS; ++i)
    image[i] = (float)(i % 17) / 16;

  void *workspace = aligned_alloc(DLC_WORKSPACE_ALIGNMENT,
                                  net_workspace_bytes(pool->threads));
  dlc_run_options options = {.size = sizeof options, .pool = pool};
  float scores[NET_CLASSES_ELEMENTS], alone[NET_CLASSES_ELEMENTS];
  dlc_status status = net_run(&options, workspace, image, scores);
  if (status == DLC_OK)
    status = net_run(NULL, workspace, image, alone);
  free(workspace);
  if (status != DLC_OK) {
    fprintf(stderr, "%s\n", dlc_status_text(status));
    return 1;
  }

  for (int i = 0; i < NET_CLASSES_ELEMENTS; ++i)
    printf("%.9g\n", scores[i]);
  return memcmp(scores, alone, sizeof scores) != 0;
}
