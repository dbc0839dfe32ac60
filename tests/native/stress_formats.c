/* What is written for other programs. */
#include "stress.h"

enum { CORNERS = 3 * FACES, EDGES = 14, ROWS = 5 };

mt_status stress_formats(const Model *model, uint32_t *hash) {
    int32_t *starts = room(FACES, 4), *vertices = room(CORNERS, 4), *edges = room(CORNERS, 4);
    for (int i = 0; i < CORNERS; i++) {
        starts[i / 3] = i - i % 3;
        vertices[i] = below(5);
    }
    /* Most edges are named after their vertices, so that fans form. */
    for (int i = 0; i < CORNERS; i++) {
        int a = vertices[i], b = vertices[i - i % 3 + (i + 1) % 3];
        edges[i] = below(20) ? ((1 << a) + (1 << b)) % EDGES : below(EDGES);
    }
    mt_fan_mesh mesh = {.vertex_count = VERTICES,
                        .edge_count = EDGES,
                        .face_count = FACES,
                        .corner_count = CORNERS,
                        .positions = model->positions,
                        .face_starts = starts,
                        .corner_vertices = vertices,
                        .corner_edges = edges,
                        .flat_faces = below(2) ? model->flat : NULL,
                        .normals = model->values,
                        .at_corners = below(2)};
    mt_status status = mt_encode_normals(&mesh, &job, room(EDGES, 1), room(CORNERS, 4));

    mt_column columns[] = {{edges, 4}, {model->uvs, below(2) ? 8 : 0}};
    int32_t *models = room(CORNERS, 4), *corner_models = room(CORNERS, 4), count = 0;
    THEN(mt_share_corners(vertices, CORNERS, VERTICES, columns, 2, models, &count, corner_models));
    for (int i = 0; !status && i < CORNERS; i++)
        REQUIRE(corner_models[i] < count && edges[models[corner_models[i]]] == edges[i]);

    double values[ROWS] = {-1.7e308, NAN, -999999999999999872.0, -1e-18, between(-9, 9)};
    int32_t decimals = below(19);
    int64_t length = 0;
    char *text = room(ROWS, 2 + MT_NUMBER_BYTES);
    THEN(mt_format_rows("%\n", values, &decimals, ROWS, &job, text, &length));

    static const char LETTERS[] = "v  \t\n\n00199..-+eEnaif";
    int32_t size = 1 + below(60);
    char *lines = room(size, 1);
    for (int i = 0; i < size; i++)
        lines[i] = LETTERS[below(sizeof LETTERS - 1)];
    int32_t *counts = room(mt_tidy_lines(lines, &size), 4);
    count += mt_read_rows(lines, size, below(2) ? "v" : "", room(size / 2, 8), counts);
    *hash = *hash * 31 + (uint32_t)(length + count);
    return status;
}
