// Stands in for the library of an NVIDIA driver that supports CUDA 12.4 and no later.

int cuDriverGetVersion(int* version) {
    *version = 12040;
    return 0;
}
