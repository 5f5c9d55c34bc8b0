"""The codecs that ours are compared with: uncoded sound, Opus, AAC, VVC and HEVC."""
