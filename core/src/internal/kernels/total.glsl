// A sum of products, what rounding took from it if IS_PRECISE, and the sum of their magnitudes.
struct Total { double sum, lost, magnitude; };

#if IS_PRECISE
// Knuth's TwoSum.
Total merge(Total a, Total b) {
    precise double sum = a.sum + b.sum;
    precise double added = sum - a.sum;
    precise double lost = (a.sum - (sum - added)) + (b.sum - added);
    return Total(sum, a.lost + b.lost + lost, a.magnitude + b.magnitude);
}

// Dekker's TwoProduct. Vulkan does not promise that fma is fused, so it is of no use here.
Total add_product(Total total, double a, double b) {
    precise double product = a * b;
    precise double a_low = a - high_half(a);
    precise double b_low = b - high_half(b);
    precise double lost = fma(high_half(a), high_half(b), -product);
    lost = fma(a_low, b_low, fma(a_low, high_half(b), fma(high_half(a), b_low, lost)));
    return merge(total, Total(product, lost, abs(product)));
}
#else
Total merge(Total a, Total b) { return Total(a.sum + b.sum, 0, a.magnitude + b.magnitude); }

Total add_product(Total total, double a, double b) {
    return Total(fma(a, b, total.sum), 0, fma(abs(a), abs(b), total.magnitude));
}
#endif
