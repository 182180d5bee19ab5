// Tiles of f16 halves, as `pack` writes them and `split_product` reads them.
#pragma use_vulkan_memory_model
#extension GL_KHR_cooperative_matrix : require
#extension GL_KHR_memory_scope_semantics : require

layout(buffer_reference, buffer_reference_align = 16) buffer Halves { uvec4 at[]; };

// The device multiplies pieces of tiles, M x K by K x N.
#define Left coopmat<float16_t, gl_ScopeSubgroup, M, K, gl_MatrixUseA>
#define Right coopmat<float16_t, gl_ScopeSubgroup, K, N, gl_MatrixUseB>

const int BY_ROW = gl_CooperativeMatrixLayoutRowMajor, BY_COLUMN = gl_CooperativeMatrixLayoutColumnMajor;
const uint IN_ROW = TILE / 8, IN_TILE = TILE * IN_ROW; // uvec4s

// Where each invocation holds eight entries of a tile and none is held twice, they lie together in
// memory, and one load brings them. Other tiles lie by rows. Vulkan does not say which entries an
// invocation holds, so `pack` takes them from a tile of the same type.
#define IS_BY_LANE(tile) (M * N * K == TILE * TILE * TILE && IN_TILE == SUBGROUP && tile.length() == 8)
