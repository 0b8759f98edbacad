// What Triton cannot say: which bank a thread reads, constant memory, and textures.

// Lane i of every warp reads word i * stride, over and over. In a 32 x 32 array, a stride of 1
// is a row, 32 is a column, and 33 is the diagonal (or a column, once rows are padded to 33).
extern "C" __global__ void read_shared(float* out, int stride, int rounds) {
    __shared__ volatile float words[33 * 32];
    for (int i = threadIdx.x; i < 33 * 32; i += blockDim.x) words[i] = i;
    __syncthreads();
    float sum = 0;
    for (int i = 0; i < rounds; i++) sum += words[threadIdx.x % 32 * stride];
    out[blockIdx.x * blockDim.x + threadIdx.x] = sum;
}

__constant__ float table[256];

// The lanes of a warp ask for `distinct` different entries at once.
extern "C" __global__ void read_constant(float* out, int distinct, int rounds) {
    int mine = threadIdx.x % distinct;
    float sum = 0;
    for (int i = 0; i < rounds; i++) sum += table[(mine + i) & 255];
    out[blockIdx.x * blockDim.x + threadIdx.x] = sum;
}

// The texture unit blends the four nearest pixels. Pixel i has its centre at i + 0.5.
extern "C" __global__ void read_texture(
    float* out, cudaTextureObject_t image, int width, float zoom
) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    out[i] = tex2D<float>(image, (i % width + 0.5f) / zoom, (i / width + 0.5f) / zoom);
}
