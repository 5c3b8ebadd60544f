<?xml version='1.0' encoding='utf-8'?>
<testsuites tests="8" failures="0" errors="0" time="9.6">
  <testsuite tests="8" failures="0" errors="0" time="9.6" name="effprobe vet model_quantized.onnx">
    <testcase name="p99" classname="model_quantized.onnx" time="0">
      <system-out>2.55 ms (2.52 ms to 2.74 ms), against at most 50.0 ms.</system-out>
    </testcase>
    <testcase name="slowdown" classname="model_quantized.onnx" time="0">
      <system-out>-76.2% (-77.5% to -75.7%), against at most +5.0%.</system-out>
    </testcase>
    <testcase name="file-size" classname="model_quantized.onnx" time="0">
      <system-out>23.0 MB, against at most 25.0 MB.</system-out>
    </testcase>
    <testcase name="runs" classname="model_quantized.onnx" time="0">
      <system-out>Through onnxruntime on cpu.</system-out>
    </testcase>
    <testcase name="finite" classname="model_quantized.onnx" time="0">
      <system-out>No crash, NaN or infinity on 200 samples.</system-out>
    </testcase>
    <testcase name="responds" classname="model_quantized.onnx" time="0">
      <system-out>Its outputs change with its input.</system-out>
    </testcase>
    <testcase name="parity" classname="model_quantized.onnx" time="0">
      <system-out>Against model.onnx, on 200 samples. Mean cosine: 0.9905 (0.9902 to 0.9907), against at least 0.98. Nearest neighbours kept: 89.5% (88.3% to 90.6%), against at least 80%.</system-out>
    </testcase>
    <testcase name="dynamic" classname="model_quantized.onnx" time="0">
      <system-out>It also runs at batch 2.</system-out>
    </testcase>
  </testsuite>
</testsuites>