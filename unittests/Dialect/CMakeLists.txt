dlc_compiler_tool(dlc-dialect-tests ExtentTest.cpp LINK DlcDialect GTest::gtest_main)
