// Embeds one sentence with a BERT-like model, and prints the start of its first token's vector.
//
//     cc run_model.c $(pkg-config --cflags --libs ortolan) && ./a.out all-MiniLM-L6-v2.onnx

#include <stdio.h>
#include <stdlib.h>

#include "ortolan/c_api.h"

static void check(OrtolanStatus* status) {
  if (status == NULL) return;
  fprintf(stderr, "%s\n", ortolan_status_message(status));
  ortolan_status_free(status);
  exit(1);
}

int main(int argc, char** argv) {
  if (argc != 2) {
    fputs("usage: run_model MODEL.onnx\n", stderr);
    return 2;
  }
  OrtolanSession* session = NULL;
  const OrtolanModel* model = NULL;
  check(ortolan_session_from_file(argv[1], NULL, &session));
  check(ortolan_session_model(session, &model));

  const char* names[3] = {"input_ids", "attention_mask", "token_type_ids"};
  const int64_t numbers[3][4] = {{101, 7592, 2088, 102}, {1, 1, 1, 1}, {0, 0, 0, 0}};  // [CLS] hello world [SEP]
  const int64_t shape[2] = {1, 4};
  OrtolanValue* inputs[3];
  for (int i = 0; i < 3; ++i) check(ortolan_value_view(ORTOLAN_INT64, numbers[i], 2, shape, NULL, &inputs[i]));

  OrtolanValue* output = NULL;
  const OrtolanContents* contents = NULL;
  check(ortolan_session_run(session, NULL, 3, names, inputs, 1, &model->outputs[0]->name, &output));
  check(ortolan_value_contents(output, &contents));
  for (int i = 0; i < 4; ++i) printf("%.6f\n", ((const float*)contents->data)[i]);

  ortolan_value_free(output);
  for (int i = 0; i < 3; ++i) ortolan_value_free(inputs[i]);
  ortolan_session_free(session);
  return 0;
}
