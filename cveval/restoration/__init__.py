"""Image restoration: PSNR, SSIM and MS-SSIM of pairs of images."""
