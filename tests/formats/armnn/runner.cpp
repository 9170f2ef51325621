// Runs a model on Arm NN's reference backend:  runner MODEL FOLDER [in|out BINDING_ID]...
// It reads FOLDER/in_ID and writes FOLDER/out_ID, both raw tensors, and prints each output's id and sizes.
// Without arguments, it prints the major version of Arm NN.

#include <armnn/ArmNN.hpp>
#include <armnnDeserializer/IDeserializer.hpp>

#include <fstream>
#include <iostream>
#include <iterator>
#include <map>

static std::vector<uint8_t> contents(const std::string& path) {
    std::ifstream file(path, std::ios::binary);
    return {std::istreambuf_iterator<char>(file), {}};
}

int main(int count, char** arguments) try {
    if (count < 3) {
        std::cout << ARMNN_MAJOR_VERSION << "\n";
        return 0;
    }
    armnn::IRuntime::CreationOptions options;
    if (const char* folder = std::getenv("ARMNN_BACKENDS")) options.m_DynamicBackendsPath = folder;
    auto runtime = armnn::IRuntime::Create(options);
    auto network = armnnDeserializer::IDeserializer::Create()->CreateNetworkFromBinary(contents(arguments[1]));
    armnn::NetworkId net;
    std::string why;
    auto optimised = armnn::Optimize(*network, {armnn::Compute::CpuRef}, runtime->GetDeviceSpec());
    if (runtime->LoadNetwork(net, std::move(optimised), why) != armnn::Status::Success) throw std::runtime_error(why);

    std::map<std::string, std::vector<uint8_t>> fed, results;
    armnn::InputTensors inputs;
    armnn::OutputTensors outputs;
    for (int at = 3; at + 1 < count; at += 2) {
        const std::string side = arguments[at], path = std::string(arguments[2]) + "/" + side + "_" + arguments[at + 1];
        const int id = std::stoi(arguments[at + 1]);
        if (side == "in") {
            auto info = runtime->GetInputTensorInfo(net, id);
#if ARMNN_MAJOR_VERSION >= 27
            info.SetConstant(true);
#endif
            fed[path] = contents(path);
            if (fed[path].size() != info.GetNumBytes()) throw std::runtime_error(path + " has the wrong size");
            inputs.emplace_back(id, armnn::ConstTensor(info, fed[path].data()));
        } else {
            const auto info = runtime->GetOutputTensorInfo(net, id);
            results[path].resize(info.GetNumBytes());
            outputs.emplace_back(id, armnn::Tensor(info, results[path].data()));
            std::cout << "shape " << id;
            for (unsigned axis = 0; axis < info.GetNumDimensions(); ++axis) std::cout << " " << info.GetShape()[axis];
            std::cout << "\n";
        }
    }
    if (runtime->EnqueueWorkload(net, inputs, outputs) != armnn::Status::Success) throw std::runtime_error("no run");
    for (const auto& [path, bytes] : results) {
        std::ofstream(path, std::ios::binary).write(reinterpret_cast<const char*>(bytes.data()), bytes.size());
    }
} catch (const std::exception& error) {
    std::cerr << error.what() << "\n";
    return 1;
}
